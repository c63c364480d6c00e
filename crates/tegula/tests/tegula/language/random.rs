//! Random numbers.

use tegula::prelude::*;

use super::assert_writes;

fn philox(mut key: [u32; 2], mut words: [u32; 4]) -> [u32; 4] {
    for _ in 0..10 {
        let [first, second] = [0xD251_1F53 * u64::from(words[0]), 0xCD9E_8D57 * u64::from(words[2])];
        let mixed = [(second >> 32) as u32 ^ words[1] ^ key[0], (first >> 32) as u32 ^ words[3] ^ key[1]];
        words = [mixed[0], second as u32, mixed[1], first as u32];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    words
}

fn word(seed: u64, index: i64) -> u32 {
    philox([seed as u32, (seed >> 32) as u32], [index as u32, (index >> 32) as u32, 0, 0])[0]
}

#[test]
fn random_is_philox() {
    #[kernel]
    fn words(y: &mut [u32; n], seed: u64, first: i64) {
        parallel(n, |i| y.store(i, random(seed, i + first)));
    }
    // Known answers of the generator's authors.
    assert_eq!(philox([0; 2], [0; 4]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
    assert_eq!(philox([!0; 2], [!0; 4]), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
    for (seed, first) in [(0, 0), (u64::MAX - 5, -20), (7 << 32, (1 << 32) - 9)] {
        let expected: Vec<u32> = (first..first + 37).map(|index| word(seed, index)).collect();
        assert_writes([37], &expected, |_, y| words(y, seed, first));
    }
}

#[test]
fn uniform_is_the_middle_of_a_part() {
    #[kernel]
    fn noise(y: &mut [f32; n]) {
        parallel(n, |i| y.store(i, uniform(42, i)));
    }
    let expected: Vec<f32> =
        (0..99).map(|index| ((word(42, index) >> 9) as f32 + 0.5) / 8_388_608.0).collect();
    assert_writes([99], &expected, |_, y| noise(y));
}
