//! What the race proof accepts outright, what it leaves to the launch, and what it refuses.

use tegula_ir::{DType, DiagnosticKind, Kernel, Subscript};

use super::sketch::{Launch, Sketch, build, each, free, tile};

#[track_caller]
fn accepts(body: impl FnOnce(&Sketch)) {
    let kernel = build(body).unwrap();
    assert!(kernel.requirements.is_empty(), "{kernel}");
}

#[track_caller]
fn refuses(body: impl FnOnce(&Sketch)) {
    let error = build(body).map(|kernel| kernel.to_string()).unwrap_err();
    assert_eq!(error.kind, DiagnosticKind::Kernel);
    assert!(error.message.contains("the same element"), "{error}");
}

#[track_caller]
fn checked(body: impl FnOnce(&Sketch)) -> impl Fn([usize; 2], [i64; 2]) -> bool {
    let kernel: Kernel = build(body).unwrap();
    tegula_ir::verify(&kernel).unwrap();
    move |extents, scalars| Launch { extents, scalars }.check(&kernel).is_ok()
}

#[test]
fn one_store() {
    accepts(|k| k.parallel([free(k.m), free(k.n)], |[i, j]| k.store(&[k.at(j), k.at(i)])));
    accepts(|k| k.parallel([free(k.n)], |[j]| k.store(&[k.len(k.n) - 1 - k.at(j)])));
    accepts(|k| k.parallel([free(k.n)], |[j]| k.store(&[k.at(j) + k.scalars()[0]])));
    accepts(|k| k.parallel([free(k.m), free(k.n)], |[i, j]| k.store(&[k.at(i) + k.at(j), k.at(j)])));
    refuses(|k| k.parallel([free(k.m), free(k.n)], |[i, j]| k.store(&[k.at(i) + k.at(j)])));
    refuses(|k| k.parallel([free(k.n)], |[j]| k.store(&[k.at(j) / 2])));
    refuses(|k| k.parallel([free(k.n)], |[j]| k.store(&[k.load(k.x, &[k.at(j)])])));
    refuses(|k| k.parallel([free(k.n)], |[j]| k.store(&[k.at(j).through(DType::U8)])));
    refuses(|k| k.parallel([each(k.n)], |_| k.store(&[])));
    accepts(|k| k.parallel([each(k.axis(k.int(1)))], |_| k.store(&[])));
}

#[test]
fn flattened_and_split_axes() {
    accepts(|k| {
        k.axis(k.len(k.m) * k.len(k.n));
        k.parallel([free(k.m), free(k.n)], |[h, g]| k.store(&[k.at(h) * k.len(k.n) + k.at(g)]));
    });
    accepts(|k| k.parallel([free(k.m)], |[i]| k.store(&[k.at(i) * 3 + k.at(k.axis(k.int(3)))])));
    refuses(|k| k.parallel([free(k.m)], |[i]| k.store(&[k.at(i) * 2 + k.at(k.axis(k.int(3)))])));
    accepts(|k| k.parallel([free(k.m)], |[i]| k.store(&[k.at(i) / k.len(k.n), k.at(i) % k.len(k.n)])));
    accepts(|k| k.parallel([free(k.m)], |[i]| k.store(&[k.at(i) >> 3, k.at(i) & 7])));
    refuses(|k| k.parallel([free(k.m)], |[i]| k.store(&[k.at(i) / 8, k.at(i) % 4])));

    let passes = checked(|k| k.parallel([free(k.m)], |[h]| k.store(&[k.at(h) * k.len(k.n) + k.at(k.n)])));
    assert!(passes([5, 7], [0, 0]) && passes([0, 0], [0, 0]) && passes([1, 1], [0, 0]));
    let passes = checked(|k| {
        let (m, n) = (k.len(k.m), k.len(k.n));
        k.parallel([free(k.axis(m * n))], |[i]| k.store(&[k.at(i) % n * m + k.at(i) / n]));
    });
    assert!(passes([5, 7], [0, 0]) && passes([7, 5], [0, 0]) && passes([1, 5], [0, 0]));
}

#[test]
fn inner_axes_of_every_kind_flatten() {
    let passes = checked(|k| {
        let (short, [s, _]) = (k.load(k.x, &[]).through(DType::U8), k.scalars());
        let (range, given) = (k.range(k.n, k.int(0), short), k.axis(s));
        k.parallel([free(k.m)], |[i]| k.store(&[k.at(i) * k.len(k.n) + k.at(range)]));
        k.parallel([free(k.m)], |[i]| k.store(&[k.at(i) * k.len(given) + k.at(given)]));
        k.parallel([free(k.m)], |[i]| k.store(&[k.at(i) * 64 + (k.at(k.n) & 63), k.at(k.n)]));
    });
    assert!(passes([3, 2], [5, 0]) && passes([3, 100], [-5, 0]));
    for length in [0, 1] {
        accepts(|k| {
            let short = k.axis(k.int(length));
            k.parallel([free(k.m)], |[i]| k.serial(each(short), |j| k.store(&[k.at(i) * length + k.at(j)])));
        });
    }
}

#[test]
fn stores_side_by_side() {
    let beside = |scale: i64, shift: i64| {
        move |k: &Sketch| {
            k.parallel([free(k.n)], |[j]| {
                k.store(&[k.at(j) * scale]);
                k.store(&[k.at(j) * scale + shift]);
            });
        }
    };
    accepts(beside(2, 1));
    accepts(beside(3, 7));
    accepts(beside(1, 0));
    refuses(beside(2, 2));
    refuses(beside(1, -1));
    accepts(|k| {
        let half = k.axis(k.len(k.n) / 2);
        k.parallel([free(half)], |[j]| {
            k.load(k.y, &[k.len(k.n) - 1 - k.at(j)]);
            k.store(&[k.at(j)]);
        });
        k.parallel([free(half)], |[j]| {
            k.store(&[k.at(j)]);
            k.store(&[k.at(j) + k.len(half)]);
        });
    });
}

#[test]
fn an_offset_loaded_for_each_row() {
    accepts(|k| {
        k.parallel([each(k.m), free(k.n)], |[b, t]| {
            k.load(k.y, &[k.at(b), k.at(t) + k.load(k.x, &[k.at(b)])]);
            k.store(&[k.at(b), k.at(t) + k.load(k.x, &[k.at(b)])]);
        });
    });
    let from_scratch = |is_written: bool| {
        move |k: &Sketch| {
            let offsets = k.builder().scratch(DType::I64, &[k.m, k.n]);
            k.parallel([free(k.m), free(k.n)], |[b, t]| {
                let column = if is_written { k.at(t) } else { k.int(0) };
                k.store(&[k.at(b), k.at(t) + k.load(offsets, &[k.at(b), column])]);
                if is_written {
                    let (index, value) = ([b, t].map(Subscript::from), k.at(t).value);
                    k.builder().store(offsets, &index, value, None);
                }
            });
        }
    };
    accepts(from_scratch(false));
    refuses(from_scratch(true));
    refuses(|k| k.parallel([each(k.m), free(k.n)], |[b, t]| k.store(&[k.at(t) + k.load(k.x, &[k.at(b)])])));
}

#[test]
fn pinned_blocks_own_their_positions() {
    accepts(|k| k.parallel([free(k.m), tile(k.n, 64)], |[r, block]| k.store(&[k.at(r), k.number(block)])));
    accepts(|k| {
        k.parallel([tile(k.n, 64)], |[block]| {
            let [s, t] = k.scalars();
            k.load(k.y, &[k.start(block)]);
            k.store(&[k.at(k.range(block, s, t))]);
            k.store(&[k.at(k.range(k.n, k.start(block), k.end(block)))]);
            k.store(&[k.start(block) + k.end(block) - 1 - k.at(block)]);
            k.store(&[k.start(block) + k.at(k.axis(k.int(64)))]);
            k.serial(free(block), |step| k.store(&[k.at(step)]));
            k.serial(each(block), |step| k.store(&[k.at(step)]));
            k.parallel([free(block)], |[inner]| k.store(&[k.at(inner)]));
        });
    });
    accepts(|k| {
        k.parallel([tile(k.n, 4)], |[block]| k.store(&[k.number(block) * 8 + k.at(block) - k.start(block)]));
        k.parallel([tile(k.n, 4)], |[block]| k.store(&[k.start(block) * 2 + k.at(k.axis(k.int(8)))]));
    });
    refuses(|k| k.parallel([tile(k.n, 4)], |[block]| k.store(&[k.start(block) + k.at(k.axis(k.int(5)))])));
    refuses(|k| k.parallel([tile(k.n, 4)], |[block]| k.store(&[k.at(block) - k.start(block)])));
}

#[test]
fn reads_of_what_the_nest_writes() {
    let reads = |index: fn(&Sketch, tegula_ir::Axis)| {
        move |k: &Sketch| {
            k.parallel([free(k.m)], |[r]| {
                index(k, r);
                k.store(&[k.at(r), k.at(k.n)]);
            });
        }
    };
    accepts(reads(|k, r| _ = k.load(k.y, &[k.at(r), k.at(k.n)])));
    accepts(reads(|k, r| _ = k.load(k.y, &[k.at(r), k.load(k.y, &[k.at(r), k.at(k.n)])])));
    refuses(reads(|k, r| _ = k.load(k.y, &[k.at(r) + 1, k.at(k.n)])));
    refuses(reads(|k, r| _ = k.load(k.y, &[k.at(k.n), k.at(r)])));
    refuses(reads(|k, r| _ = k.load(k.y, &[k.len(k.m) - 1 - k.at(r)])));
    refuses(reads(|k, _| _ = k.load(k.y, &[])));
    accepts(|k| {
        let n = k.len(k.n);
        k.axis(k.len(k.m) * n);
        k.parallel([free(k.m)], |[r]| {
            k.load(k.y, &[k.at(r) * n + k.load(k.x, &[k.at(r), k.at(k.n)]).clamp(k.int(0), n - 1)]);
            k.store(&[k.at(r) * n + k.at(k.n)]);
        });
    });
}

#[test]
fn order_comes_from_serial_and_from_separate_nests() {
    accepts(|k| k.serial(each(k.m), |step| k.parallel([free(k.n)], |[j]| k.store(&[k.at(j) + k.at(step)]))));
    refuses(|k| k.parallel([free(k.n)], |[j]| k.serial(each(k.m), |step| k.store(&[k.at(j) + k.at(step)]))));
    accepts(|k| k.parallel([free(k.m)], |[r]| k.serial(each(k.n), |_| k.store(&[k.at(r)]))));
    accepts(|k| k.serial(each(k.n), |step| k.store(&[k.load(k.x, &[k.at(step)])])));
    refuses(|k| k.serial(free(k.n), |step| k.store(&[k.load(k.x, &[k.at(step)])])));
    refuses(|k| k.store(&[k.at(k.n) + k.at(k.alias(k.n))]));
    refuses(|k| k.parallel([each(k.m)], |[r]| k.parallel([each(k.n)], |_| k.store(&[k.at(r)]))));
    refuses(|k| {
        k.serial(each(k.m), |_| k.branch(k.scalars()[0], || k.parallel([each(k.n)], |_| k.store(&[])), || ()))
    });
    accepts(|k| {
        k.parallel([free(k.n)], |[j]| k.store(&[k.at(j)]));
        k.parallel([free(k.n)], |[j]| k.store(&[k.at(j) + 1]));
    });
}

#[test]
fn opposite_arms_race_only_if_programs_may_choose_differently() {
    let forks = |is_uniform: bool| {
        move |k: &Sketch| {
            k.parallel([each(k.n)], |[j]| {
                let choice = if is_uniform { k.scalars()[0] } else { k.at(j) };
                k.branch(choice, || k.store(&[k.at(j)]), || k.store(&[k.at(j) - 1]));
            });
        }
    };
    accepts(forks(true));
    refuses(forks(false));
}

#[test]
fn the_launch_checks_strides() {
    let passes = checked(|k| {
        let [s, t] = k.scalars();
        k.parallel([free(k.m)], |[i]| k.store(&[k.at(i) * s + k.at(k.n) * t]));
    });
    for strides in [[4, 1], [9, 2], [1, 3], [-4, 1], [1, -3], [1 << 40, 1]] {
        assert!(passes([3, 4], strides), "{strides:?}");
    }
    for strides in [[3, 1], [0, 1], [4, 0], [1, 2], [i64::MIN, 1], [1, i64::MIN], [i64::MAX, 1]] {
        assert!(!passes([3, 4], strides), "{strides:?}");
    }
    assert!(passes([1, 4], [0, 1]) && passes([3, 1], [1, 0]) && passes([1, 1], [i64::MIN, 0]));
    assert!(passes([0, 4], [0, 0]) && passes([3, 0], [0, 0]));
}

#[test]
fn the_launch_checks_offsets_and_literals() {
    let passes = checked(|k| {
        k.parallel([free(k.n)], |[j]| {
            k.load(k.y, &[k.at(j) + k.scalars()[0]]);
            k.store(&[k.at(j)]);
        });
    });
    let offsets = [-5, -4, -3, -1, 0, 1, 3, 4];
    assert_eq!(offsets.map(|s| passes([0, 4], [s, 0])), [true, true, false, false, true, false, false, true]);

    let passes = checked(|k| k.parallel([free(k.n)], |[j]| k.store(&[k.at(j) * (1 << 62)])));
    assert!(passes([0, 1], [0, 0]) && !passes([0, 5], [0, 0]));

    let passes = checked(|k| {
        k.parallel([tile(k.m, 4)], |[block]| k.store(&[k.at(k.n) * k.scalars()[0] + k.number(block)]));
    });
    assert!(passes([12, 2], [3, 0]) && !passes([13, 2], [3, 0]));
}

#[test]
fn a_store_that_cannot_run_asks_nothing_of_the_launch() {
    let passes = checked(|k| {
        let [s, _] = k.scalars();
        k.branch(s, || k.store(&[k.at(k.m) * s + k.at(k.n)]), || ());
    });
    assert!(passes([2, 2], [0, 0]) && !passes([2, 2], [1, 0]) && passes([2, 2], [2, 0]));
}

#[test]
fn a_long_unrolled_loop_is_proved() {
    accepts(|k| k.parallel([free(k.n)], |[j]| (0..512).for_each(|lane| k.store(&[k.at(j) * 512 + lane]))));
}
