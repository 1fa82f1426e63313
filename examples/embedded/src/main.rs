use oneplan_runtime::{Error, Gpu, Plan, Player, Question};

include!(concat!(env!("OUT_DIR"), "/model.rs"));

fn main() -> Result<(), Error> {
    let mut player = Player::load(&Gpu::open()?, Plan::parse(PLAN)?, FILES)?;
    let columns: Vec<_> = (1..=7).map(|column| format!("column {column}")).collect();
    // The opponent has three stones in column 3.
    let board = "2:..tm.....tm.....t.........................";
    let choice = player.choose_blocking(&Question::new(board, &columns))?;
    println!("{}", columns[choice.index]);
    Ok(())
}
