//! Any request gets an answer or a 4xx, and leaves every index equal to its table. The input is an
//! operation's name, a space, and the body.

#![no_main]

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fn split(input: &[u8]) -> Option<(&str, &[u8])> {
    let (operation, body) = input.split_at(input.iter().position(|&byte| byte == b' ')?);
    Some((str::from_utf8(operation).ok()?, body))
}

fuzz_target!(|input: &[u8]| {
    if let Some((operation, body)) = split(input) {
        sparsedb_fuzz::call(operation, body);
    }
});

fuzz_mutator!(|input: &mut [u8], length: usize, room: usize, seed: u32| {
    let mut rng = fastrand::Rng::with_seed(seed.into());
    if rng.u8(..4) > 0
        && let Some((operation, body)) = split(&input[..length])
        && let Ok(mut json) = serde_json::from_slice(body)
    {
        sparsedb_fuzz::mutate_json(&mut json, &mut rng);
        let mutated = format!("{operation} {json}");
        if mutated.len() <= room {
            input[..mutated.len()].copy_from_slice(mutated.as_bytes());
            return mutated.len();
        }
    }
    fuzzer_mutate(input, length, room)
});
