use oneplan_runtime::{Error, Gpu, Plan, Player, Question};

include!(concat!(env!("OUT_DIR"), "/model.rs"));

fn main() -> Result<(), Error> {
    let plan = Plan::parse(PLAN)?;
    let mut player = match Gpu::for_plan(&plan) {
        Some(gpu) => Player::load(&gpu, plan, FILES)?,
        None => Player::load_on_cpu(plan, FILES, LAYERS)?,
    };
    let columns: Vec<_> = (1..=7).map(|column| format!("column {column}")).collect();
    // The opponent has three stones in column 3.
    let board = "2:..tm.....tm.....t.........................";
    let choice = player.choose_blocking(&Question::new(board, &columns))?;
    println!("{}", columns[choice.index]);
    Ok(())
}
