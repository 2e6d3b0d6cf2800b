//! The command that runs many histories, on every core.

use std::{
    process::ExitCode,
    sync::atomic::{AtomicU64, Ordering},
    thread,
    time::Instant,
};

use clap::Parser;
use crosstie_simulator::{Misbehaviour, Simulation, Tally, TraceLength};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs seeded histories until one breaks the promise.
#[derive(Parser)]
struct Arguments {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[arg(long, default_value_t = 1000)]
    histories: u64,
    /// A scratch database to run in, a repository for each history [default: SQLite, in memory]
    #[arg(long)]
    db: Option<String>,
    /// Go on past a failure, and list each in one line
    #[arg(long)]
    keep_going: bool,
    /// Have flows keep the systems in step
    #[arg(long)]
    flows: bool,
    /// Give every history of flows this misbehaviour, and no other [default: each seed draws its own]
    #[arg(long, requires = "flows")]
    misbehaviour: Option<Misbehaviour>,
    /// Have a steward edit, merge, split, restore and resolve quarantine
    #[arg(long, conflicts_with = "flows")]
    stewards: bool,
}

fn main() -> ExitCode {
    let Arguments { seed, histories, db, keep_going, flows, misbehaviour, stewards } = Arguments::parse();
    let simulation = match (flows, stewards) {
        (true, _) => Simulation::Flows(misbehaviour),
        (_, true) => Simulation::Stewards,
        _ => Simulation::Main,
    };
    let trace = if keep_going { TraceLength::AsDrawn } else { TraceLength::Shortest };
    let (next, end, start) = (AtomicU64::new(seed), seed.saturating_add(histories), Instant::now());
    let failures = AtomicU64::new(0);
    let run = || {
        let mut tally = Tally::default();
        for seed in
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&seed| seed < end)
        {
            match simulation.run(seed, db.as_deref(), trace) {
                Ok(more) => tally.add(&more),
                Err(failure) if keep_going => {
                    failures.fetch_add(1, Ordering::Relaxed);
                    println!("{}", failure.headline());
                }
                Err(failure) => {
                    next.store(end, Ordering::Relaxed);
                    return Err(failure);
                }
            }
        }
        Ok(tally)
    };
    // Hubs that share a database would do each other's work, and no seed would repeat.
    let threads = if db.is_some() { 1 } else { thread::available_parallelism().map_or(1, usize::from) };
    let results: Vec<Result<Tally, crosstie_simulator::Failure>> = thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        threads.into_iter().map(|thread| thread.join().expect("a history catches its panics")).collect()
    });
    if let Some(failure) =
        results.iter().filter_map(|result| result.as_ref().err()).min_by_key(|failure| failure.seed)
    {
        println!("{failure}");
        return ExitCode::FAILURE;
    }
    let mut total = Tally::default();
    results.iter().flatten().for_each(|tally| total.add(tally));
    let failures = failures.into_inner();
    println!(
        "{} of {histories} histories kept the promise, in {:.0?}.\n{total}",
        histories - failures,
        start.elapsed()
    );
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
