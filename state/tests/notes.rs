//! How long the notes of unfinished runs are kept.

use std::time::Duration;

use tindra_state::{Settings, StateFolder};
use tindra_store::Digest;
use tindra_store::vault::{RunName, Vault};

#[test]
fn a_run_does_not_lapse_while_it_is_live_or_belongs_to_a_queued_job() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = StateFolder::open(Settings {
        path: scratch.path().join("state"),
        size_limit: 1 << 20,
        keeping: Duration::ZERO,
        patience: Duration::ZERO,
        before_write: None,
    })
    .unwrap();
    let [live, queued, job, left] = ["live", "queued", "job", "left"].map(|it| Digest::of(&it));
    let note = |run: Digest, subject: &str| Digest::of(&(run, subject));
    // The last to be written is the last that could lapse.
    for (run, owner) in [(live, live), (queued, job), (left, left)] {
        for subject in ["place", "commit"] {
            folder.set_note(note(run, subject), RunName { run, owner }, Some(b"note")).unwrap();
        }
    }
    let next_to_lapse = |live: &[Digest]| {
        let mut lapsed = (0..100_000).map(|_| folder.records().drop_lapsed_notes(live).unwrap());
        lapsed.find(|runs| !runs.is_empty())
    };
    assert_eq!(next_to_lapse(&[note(live, "place")]), Some(vec![left, left]));
    assert_eq!(next_to_lapse(&[]), Some(vec![live, live]));
    assert!(folder.note(note(queued, "commit")).unwrap().is_some());
}
