//! The ring on one thread, and its models for loom.

use super::*;

fn blank_lines(count: usize) -> View<[Line]> {
    View::from((0..count).map(|_| Line([0; LINE].into())).collect::<Box<[Line]>>())
}

/// For a reader that is handed none.
fn no_batons() -> Batons {
    Batons::new(blank_lines(0), 0, 0)
}

fn pair(lines: usize) -> (Writer, Reader) {
    let ring = Ring { released: Padded::default(), slots: std::array::from_fn(|_| Slot::default()) };
    let ring = View::from(Box::new(ring));
    let data = blank_lines(lines);
    (Writer::new(ring.clone(), data.clone()), Reader::new(ring, data))
}

#[cfg(not(loom))]
mod plain {
    use super::*;
    use crate::shm::batons::BATONS;

    /// Both counters are about to wrap.
    fn pair_near_the_wrap() -> (Writer, Reader) {
        let (mut writer, mut reader) = pair(8);
        let late = Position { frames: u32::MAX - 300, bytes: u32::MAX - 1023 };
        (writer.written, writer.limit, reader.read) = (late, late, late.frames);
        reader.ring.released.frames.store(late.frames, Ordering::Relaxed);
        reader.ring.released.bytes.store(late.bytes, Ordering::Relaxed);
        // Slots that a ring has used hold the stamps of the previous lap.
        reader.ring.slots.iter().for_each(|slot| slot.stamp.store(late.frames, Ordering::Relaxed));
        (writer, reader)
    }

    #[test]
    fn frames_of_every_length_survive_the_wrap_of_both_counters() {
        let (mut writer, mut reader) = pair_near_the_wrap();
        let (mut sent, mut received) = (0u64, 0u64);
        while received < 5000 {
            while writer.push([sent; 3], sent as usize % 257, |payload| payload.fill(sent as u8)) {
                sent += 1;
            }
            let frame = reader.pop(&mut no_batons(), |header, payload| Some((header, payload.to_vec())));
            assert_eq!(frame, Some(([received; 3], vec![received as u8; received as usize % 257])));
            received += 1;
        }
    }

    #[test]
    fn only_long_payloads_go_round_all_of_a_large_ring() {
        let capacity = 8 * SHORT_LAP as usize;
        for (longest, reach) in [(SHORT, SHORT_LAP as usize), (16 * SHORT, capacity)] {
            let (mut writer, mut reader) = pair(capacity / LINE);
            let (start, len_of) = (writer.data.as_ptr().addr(), |number: usize| longest - number * 37 % 450);
            let (mut sent, mut furthest) = (0, 0);
            for received in 0..20_000 {
                let in_flight = 1 + received / 100;
                while sent < received + in_flight
                    && writer.push([0; 3], len_of(sent), |payload| {
                        furthest = furthest.max(payload.as_ptr_range().end.addr() - start);
                        payload.fill(sent as u8)
                    })
                {
                    sent += 1;
                }
                let payload = reader.pop(&mut no_batons(), |_, payload| Some(payload.to_vec()));
                assert_eq!(payload, Some(vec![received as u8; len_of(received)]));
            }
            assert!((reach - longest..=reach).contains(&furthest), "{furthest} of {reach}");
        }
    }

    #[test]
    fn taking_lines_back_spoils_no_frame_at_the_wrap_of_the_count() {
        for burst in [1, 15, 16, 40, 100, 200, 256] {
            let (mut writer, mut reader) = pair_near_the_wrap();
            for _ in 0..600 / burst {
                assert!((0..burst).all(|_| writer.push([0; 3], 8, |_| {})));
                assert!(writer.during(|| reader.watch(INLINE, 1)));
                for _ in 0..burst {
                    assert_eq!(reader.pop(&mut no_batons(), |_, payload| Some(payload.len())), Some(8));
                }
            }
        }
    }

    #[test]
    fn a_run_ends_at_a_long_frame_a_refusal_or_the_lap_and_frees_its_slots() {
        let (mut writer, mut reader) = pair(8);
        for (number, len) in (0..).zip([0, 32, 33].into_iter().chain([8; SLOTS - 3])) {
            assert!(writer.push([number; 3], len, |_| {}));
        }
        assert!(!writer.push([0; 3], 0, |_| {}));
        assert_eq!(reader.pop_run(0, |_, _, _| Some(())), 2);
        assert!(writer.push([0; 3], 0, |_| {}));
        assert_eq!(
            reader.pop(&mut no_batons(), |header, payload| Some((header[0], payload.len()))),
            Some((2, 33))
        );
        assert_eq!(reader.pop_run(0, |_, header, _| (header[0] < 10).then_some(())), 7);
        assert_eq!([(); 2].map(|()| reader.pop_run(0, |_, _, _| Some(()))), [SLOTS - 10, 1]);
        assert!(!reader.is_ready());
    }

    #[test]
    fn a_wait_takes_back_free_slots_only_after_a_burst() {
        // A slot that has been taken back holds no length.
        let blank_slots = |ring: &Ring| {
            // SAFETY: there is one thread.
            ring.slots.iter().filter(|slot| slot.body.with(|body| unsafe { (*body).len } == 0)).count()
        };
        let taken_after = |burst: usize| {
            let (mut writer, mut reader) = pair(8);
            for frames in [SLOTS, burst] {
                writer.frames_at_last_wait = writer.written.frames;
                assert!((0..frames).all(|_| writer.push([0; 3], 8, |_| {})));
                while reader.pop(&mut no_batons(), |_, _| Some(())).is_some() {}
            }
            let before = blank_slots(&writer.ring);
            writer.during(|| false);
            blank_slots(&writer.ring) - before
        };
        let [one, few, burst, long_burst] = [1, GROUP as usize - 1, GROUP as usize, 100].map(taken_after);
        assert!(
            [one, few] == [0; 2] && burst >= GROUP as usize && long_burst > burst,
            "{burst}, {long_burst}"
        );
    }

    #[test]
    fn a_baton_passes_to_the_reader_once_it_has_taken_the_frame() {
        let ((mut writer, mut reader), lines) = (pair(8), blank_lines(2 * BATONS * 2));
        let [mut ours, mut theirs] = [0, 1].map(|rank| Batons::new(lines.clone(), 2 * LINE, rank));
        for number in 0..BATONS {
            assert!(writer.hand_over(&mut ours, [0; 3], 100 + number, |payload| payload.fill(number as u8)));
        }
        assert!(!writer.hand_over(&mut ours, [0; 3], 100, |_| {}));
        assert!(writer.push([0; 3], 100 + BATONS, |payload| payload.fill(BATONS as u8)));
        for number in 0..=BATONS {
            assert_eq!(reader.pop(&mut theirs, |_, _| None::<()>), None);
            let payload = reader.pop(&mut theirs, |_, payload| Some(payload.to_vec()));
            assert_eq!(payload, Some(vec![number as u8; 100 + number]));
        }
        // The sender had used its last baton first.
        assert_eq!([102, 64].map(|len| theirs.take(len)), [Some(BATONS as u32 - 3), Some(0)]);
        assert_eq!(std::iter::from_fn(|| theirs.take(64)).count(), 2 * BATONS - 2);
    }

    #[test]
    fn a_full_ring_costs_no_baton() {
        let ((mut writer, _reader), mut batons) = (pair(8), Batons::new(blank_lines(64), LINE, 0));
        while writer.push([0; 3], 0, |_| {}) {}
        assert!(!writer.hand_over(&mut batons, [0; 3], LINE, |_| {}));
        assert_eq!(std::iter::from_fn(|| batons.take(LINE)).count(), BATONS);
    }

    #[test]
    fn the_longest_frame_fits_an_empty_ring_at_every_offset() {
        for lines_used in 0..8 {
            let (mut writer, mut reader) = pair(8);
            for len in std::iter::repeat_n(LINE, lines_used).chain([4 * LINE]) {
                assert!(writer.push([0; 3], len, |_| {}));
                assert_eq!(reader.pop(&mut no_batons(), |_, payload| Some(payload.len())), Some(len));
            }
        }
    }
}

#[cfg(loom)]
mod loom_tests {
    use loom::sync::Arc;
    use rankwire_sys::doorbell::Doorbell;
    use rankwire_sys::sync::{check_model, check_model_within};

    use super::*;

    /// In four lines, the third frame skips the end, and each later one reuses a slot.
    const LENGTHS: [usize; 5] = [128, 64, 128, 128, 8];

    fn push(writer: &mut Writer, number: usize) -> bool {
        writer.push([number as u64; 3], LENGTHS[number], |payload| payload.fill(number as u8))
    }

    fn pop(reader: &mut Reader, number: usize) -> bool {
        let frame = reader.pop(&mut no_batons(), |header, payload| Some((header, payload.to_vec())));
        let wanted = ([number as u64; 3], vec![number as u8; LENGTHS[number]]);
        frame.inspect(|frame| assert_eq!(*frame, wanted)).is_some()
    }

    /// With no doorbell, whose fences could stand in for the ring's own orderings.
    #[test]
    fn frames_arrive_whole_and_in_order_over_two_laps() {
        check_model(|| {
            let (mut writer, mut reader) = pair(4);
            let thread = loom::thread::spawn(move || {
                for number in 0..LENGTHS.len() {
                    while !push(&mut writer, number) {
                        loom::thread::yield_now();
                    }
                }
            });
            for number in 0..LENGTHS.len() {
                while !pop(&mut reader, number) {
                    loom::thread::yield_now();
                }
            }
            thread.join().unwrap();
        });
    }

    /// A lost wake-up shows as a deadlock.
    #[test]
    fn both_sides_wake_from_an_empty_and_a_full_ring() {
        check_model_within(2, || {
            let (mut writer, mut reader) = pair(4);
            rankwire_sys::sync::LIGHT_IS_A_FENCE.set(true);
            let bells = Arc::new([Doorbell::default(), Doorbell::default()]);
            bells.iter().for_each(Doorbell::waive_fences);
            let theirs = bells.clone();
            let thread = loom::thread::spawn(move || {
                for number in 0..=SLOTS {
                    theirs[0].sleep_until(true, || push(&mut writer, number));
                    theirs[1].ring_lightly();
                }
            });
            for number in 0..=SLOTS {
                bells[1].sleep_until(false, || pop(&mut reader, number));
                bells[0].ring_for_room();
            }
            thread.join().unwrap();
        });
    }

    /// The third frame needs the slot of the first and the bytes of the second, so only their own count orders those.
    #[test]
    fn bytes_are_reused_only_after_they_were_read() {
        const LENGTHS: [usize; 3] = [64, 128, 128];
        check_model(|| {
            let (mut writer, mut reader) = pair(4);
            // Loom does not see the accesses to payloads. It checks these in their place.
            let lines = std::rc::Rc::new([(); 4].map(UnsafeCell::new));
            let (theirs, start) = (lines.clone(), writer.data.as_ptr().addr());
            let places = move |payload: &[u8]| {
                let first = (payload.as_ptr().addr() - start) / LINE;
                first..first + payload.len() / LINE
            };
            let thread = loom::thread::spawn(move || {
                for len in LENGTHS {
                    let fill = |payload: &mut [u8]| {
                        theirs[places(payload)].iter().for_each(|it| it.with_mut(|_| ()))
                    };
                    while !writer.push([0; 3], len, fill) {
                        loom::thread::yield_now();
                    }
                }
            });
            for _ in LENGTHS {
                let read =
                    |_, payload: &[u8]| Some(lines[places(payload)].iter().for_each(|it| it.with(|_| ())));
                while reader.pop(&mut no_batons(), read).is_none() {
                    loom::thread::yield_now();
                }
            }
            thread.join().unwrap();
        });
    }

    /// With no payload in the data ring, whose count could stand in for that of the slots.
    #[test]
    fn a_slot_is_reused_only_after_it_was_read() {
        check_model(|| {
            let (mut writer, mut reader) = pair(4);
            assert!((0..SLOTS).all(|_| writer.push([1; 3], 8, |_| {})));
            let thread = loom::thread::spawn(move || writer.push([2; 3], 8, |_| {}));
            assert_eq!(reader.pop(&mut no_batons(), |header, _| Some(header)), Some([1; 3]));
            thread.join().unwrap();
        });
    }
}
