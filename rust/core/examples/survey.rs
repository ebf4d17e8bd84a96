//! Serves `benches/survey.py`, which times the Rust interface through this program.
//!
//! The arguments are the job, the statistic, its parameter or `None`, a file of numbers and the sizes
//! of the samples. Each line of input is a count of resamples, and is answered when they are done.

use std::error::Error;
use std::{env, fs, io};

use reshuffle::{Bootstrap, Control, Data, Design, Permutation, Rows, Statistic};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [job, name, parameter, file, sizes @ ..] = &arguments[..] else {
        return Err("run this through `make survey`".into());
    };
    let statistic = Statistic::new(name, parameter.parse().ok())?;
    let sizes = sizes.iter().map(|size| size.parse()).collect::<Result<Vec<usize>, _>>()?;
    let numbers: Vec<f64> =
        fs::read(file)?.as_chunks().0.iter().copied().map(f64::from_ne_bytes).collect();
    let (values, second) = numbers.split_at(sizes.iter().sum());
    let second = (!second.is_empty()).then_some(second);
    let data = Data::Rows(Rows { second, ..Rows::new(values, Design::samples(&sizes)) });
    let control = Control { workers: Some(1), ..Control::default() };
    for line in io::stdin().lines() {
        let resamples: usize = line?.parse()?;
        if job == "bootstrap" {
            Bootstrap { resamples, seed: 1, ..Default::default() }
                .run(data, statistic, &control)?;
        } else {
            let (resamples, exact) = (resamples as u64, Some(false));
            let test = Permutation { resamples, seed: 1, exact, ..Default::default() };
            test.run(data, statistic, &control)?;
        }
        println!();
    }
    Ok(())
}
