//! The CPU player as a WebAssembly module, which the npm package drives. An instance plays one model.
//!
//! The host puts what it has to say into the exchange buffer. It calls [`open`], then [`load`]
//! until that is done, and for each call [`start`], [`advance`] until that is done, and [`result`].
//! Between any two of these it may let its page draw.

use std::cell::RefCell;
use std::sync::Arc;

use oneplan_compute::{Loader, Program, Runner, Scratch};
use oneplan_format::HEADER_WORDS;
use oneplan_layers::file::Error;
use oneplan_layers::tensor::Place;

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    /// Copies a range of one of the plan's files, and says whether there is such a range.
    fn read(file: usize, offset: usize, length: usize, to: *mut u8) -> bool;
    /// Throws an error that blames the plan.
    fn fail(text: *const u8, length: usize) -> !;
}

#[derive(Default)]
struct Instance {
    exchange: Vec<i32>,
    loader: Option<Loader>,
    player: Option<Player>,
}

struct Player {
    program: Arc<Program>,
    runner: Runner,
    scratch: Scratch,
    outputs: Vec<f32>,
}

thread_local! {
    static INSTANCE: RefCell<Instance> = RefCell::default();
}

/// Makes room in the exchange buffer.
#[unsafe(no_mangle)]
pub extern "C" fn exchange(bytes: usize) -> *mut i32 {
    INSTANCE.with_borrow_mut(|Instance { exchange, .. }| {
        exchange.resize(bytes.div_ceil(4), 0);
        exchange.as_mut_ptr()
    })
}

/// The exchange buffer holds the plan's layers file.
#[unsafe(no_mangle)]
pub extern "C" fn open(length: usize) {
    // Running out of memory is then the only trap.
    std::panic::set_hook(Box::new(|_| blame_plan("its layers do not fit together")));
    INSTANCE.with_borrow_mut(|instance| {
        let layers = &bytemuck::cast_slice(&instance.exchange)[..length];
        let loader = instance.loader.insert(or_fail(Loader::new(layers)));
        // Each time that memory grows may cost a garbage collection, so it grows once.
        std::hint::black_box(Vec::<u8>::with_capacity(loader.expected_bytes()));
    });
}

/// Lays out one more layer's weights, and says whether to call it again.
#[unsafe(no_mangle)]
pub extern "C" fn load() -> bool {
    let fetch = |Place { file, offset }, length| {
        let mut bytes = Vec::with_capacity(length);
        // SAFETY: there is room for `length` bytes, and the host has written them all if it says so.
        unsafe { read(file, offset, length, bytes.as_mut_ptr()).then(|| bytes.set_len(length))? };
        Some(bytes.into())
    };
    INSTANCE.with_borrow_mut(|instance| {
        if let Some(loader) = instance.loader.take_if(|loader| !or_fail(loader.advance(&fetch))) {
            let (program, (scratch, outputs)) = (Arc::new(loader.finish()), Default::default());
            let runner = Runner::new(program.clone());
            instance.player = Some(Player { program, runner, scratch, outputs });
        }
        instance.loader.is_some()
    })
}

/// How many cases to run at once. The exchange buffer holds a call's dimensions.
#[unsafe(no_mangle)]
pub extern "C" fn piece() -> usize {
    with_player(|player, words| player.program.piece(&player.dims(words)))
}

/// About how many multiplications a call takes. The exchange buffer holds its dimensions.
#[unsafe(no_mangle)]
pub extern "C" fn work() -> f64 {
    with_player(|player, words| player.program.work(&player.dims(words)))
}

/// The exchange buffer holds a call, as a plan's call buffer would.
#[unsafe(no_mangle)]
pub extern "C" fn start() {
    with_player(|player, words| {
        or_fail(player.runner.start(&player.dims(words), &words[HEADER_WORDS..], 1));
    });
}

/// Does about a millisecond of the call, and says whether to call it again.
#[unsafe(no_mangle)]
pub extern "C" fn advance() -> bool {
    with_player(|player, _| player.runner.advance(&mut player.scratch))
}

/// The outputs, as a plan's result buffer would hold them.
#[unsafe(no_mangle)]
pub extern "C" fn result() -> *const f32 {
    with_player(|player, _| {
        player.outputs.clear();
        player.runner.outputs(&mut player.outputs);
        player.outputs.as_ptr()
    })
}

impl Player {
    fn dims(&self, words: &[i32]) -> Vec<usize> {
        words[..self.program.dims().len()].iter().map(|&size| size as usize).collect()
    }
}

fn with_player<R>(work: impl FnOnce(&mut Player, &[i32]) -> R) -> R {
    INSTANCE.with_borrow_mut(|Instance { exchange, player, .. }| {
        work(player.as_mut().expect("the model has loaded"), exchange)
    })
}

fn or_fail<T>(result: Result<T, Error>) -> T {
    result.unwrap_or_else(|error| blame_plan(&error.to_string()))
}

fn blame_plan(text: &str) -> ! {
    // SAFETY: the host only reads the text.
    unsafe { fail(text.as_ptr(), text.len()) }
}
