//! Waves in real directories.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rankwire_store::{Contents, Entry, Error, Manifest, Store};

fn save(store: &Store, follows: Option<u64>) -> u64 {
    let wave = store.begin().unwrap();
    fs::write(store.partial(wave).join("data"), format!("wave {wave}")).unwrap();
    let files = vec![Entry::seal(&store.partial(wave), "data").unwrap()];
    store.commit(&Manifest { wave, ranks: 1, files, contents: Contents::Program }, follows).unwrap();
    wave
}

fn open(store: &Store, wave: u64) -> Result<(), Error> {
    store.manifest(wave)?.files.iter().try_for_each(|entry| store.verify(wave, entry).map(drop))
}

fn fresh() -> (tempfile::TempDir, Store) {
    let directory = tempfile::tempdir().unwrap();
    let store = Store::at(&directory.path().join("new/store")).unwrap();
    store.claim().unwrap();
    (directory, store)
}

#[test]
fn a_wave_stays_with_the_one_it_follows_and_all_is_private() {
    let (_directory, store) = fresh();
    fs::create_dir(store.directory().join("wave-7")).unwrap();
    (0..3).fold(None, |last, _| Some(save(&store, last)));
    assert_eq!(store.waves().unwrap(), [2, 3]);
    save(&store, Some(2));
    assert_eq!((store.waves().unwrap(), store.wave_before(4)), (vec![2, 4], Some(2)));
    assert!(store.directory().join("wave-7").exists(), "that name is not ours");
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let wave = store.wave(4);
    let paths = [store.directory(), &wave, &wave.join("data"), &wave.join("manifest")];
    assert_eq!(paths.map(mode), [0o700, 0o700, 0o600, 0o600]);
}

#[test]
fn a_wave_that_was_cut_short_does_not_count() {
    let (_directory, store) = fresh();
    save(&store, None);
    fs::write(store.partial(store.begin().unwrap()).join("half"), "x").unwrap();
    assert_eq!(store.waves().unwrap(), [1]);
    assert_eq!(save(&store, Some(1)), 2);
    assert!(open(&store, 1).is_ok() && !store.wave(2).join("half").exists());
}

#[test]
fn every_flipped_bit_cut_and_loss_is_found() {
    let (_directory, store) = fresh();
    save(&store, None);
    for name in ["data", "manifest"] {
        let path = store.wave(1).join(name);
        let sound = fs::read(&path).unwrap();
        for bit in 0..8 * sound.len() {
            let mut flipped = sound.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            for bytes in [&flipped, &sound[..bit / 8]] {
                fs::write(&path, bytes).unwrap();
                assert!(
                    open(&store, 1).unwrap_err().to_string().starts_with("wave 1 in"),
                    "{name}, bit {bit}"
                );
            }
        }
        fs::remove_file(&path).unwrap();
        assert!(matches!(open(&store, 1), Err(Error::Damaged { .. })));
        fs::write(&path, sound).unwrap();
        open(&store, 1).unwrap();
    }
}

#[test]
fn a_damaged_copy_of_a_library_is_replaced() {
    let (directory, store) = fresh();
    let library = directory.path().join("library");
    fs::write(&library, "code").unwrap();
    let (wave, entry) = (save(&store, None), store.keep(&library, "libmpi.so.12").unwrap());
    fs::write(store.verify(wave, &entry).unwrap(), "c0de").unwrap();
    assert!(store.verify(wave, &entry).is_err());
    assert_eq!(store.keep(&library, "libmpi.so.12").unwrap(), entry);
    assert_eq!(fs::read(store.verify(wave, &entry).unwrap()).unwrap(), b"code");
}

/// Waves of format 1 lie on users' disks, so these files never change.
#[test]
fn the_fixtures_open() {
    let fixture =
        |name| Store::at(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)).unwrap();
    open(&fixture("program-1"), 3).unwrap();
    let Manifest { ranks, files, contents, .. } = fixture("images-1").manifest(1).unwrap();
    assert!(ranks == 1 && files.iter().any(|file| file.name == "rank-0/inventory.img"));
    assert!(
        matches!(contents, Contents::Images { launcher, .. } if launcher.name.ends_with("/bin/rankwire"))
    );
}
