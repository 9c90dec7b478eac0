//! The event loop's contract, one behaviour a test.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use tindra_eventloop::{EventLoop, Fault, Handler, Poster, StartError};

enum Event {
    Say(u32),
    Fail,
    Panic,
    Stop,
    WaitFor(Receiver<()>),
}

#[derive(Debug, PartialEq)]
enum Seen {
    Start,
    Said(u32),
    Waiting,
    Returned,
    Error(String),
    Stop,
}

struct Recorder(Sender<Seen>);

impl Handler for Recorder {
    type Event = Event;
    type Error = &'static str;

    fn on_start(&mut self, _: &Poster<Event>) {
        self.0.send(Seen::Start).unwrap();
    }

    fn on_receive(&mut self, event: Event, this: &Poster<Event>) -> Result<(), &'static str> {
        match event {
            Event::Say(n) => self.0.send(Seen::Said(n)).unwrap(),
            Event::Fail => return Err("refused"),
            Event::Panic => panic!("boom"),
            Event::Stop => {
                this.stop();
                self.0.send(Seen::Returned).unwrap();
            }
            Event::WaitFor(gate) => {
                self.0.send(Seen::Waiting).unwrap();
                gate.recv().ok();
                self.0.send(Seen::Returned).unwrap();
            }
        }
        Ok(())
    }

    fn on_error(&mut self, fault: Fault<&'static str>, _: &Poster<Event>) {
        self.0.send(Seen::Error(fault.to_string())).unwrap();
        panic!("the error hook fails too");
    }

    fn on_stop(&mut self) {
        self.0.send(Seen::Stop).unwrap();
    }
}

fn new() -> (EventLoop<Event>, Receiver<Seen>) {
    let (sender, seen) = channel();
    (EventLoop::new("test", Recorder(sender)), seen)
}

fn started() -> (EventLoop<Event>, Receiver<Seen>) {
    let (event_loop, seen) = new();
    event_loop.start().unwrap();
    assert_eq!(seen.recv(), Ok(Seen::Start));
    (event_loop, seen)
}

fn hold(event_loop: &EventLoop<Event>, seen: &Receiver<Seen>) -> Sender<()> {
    let (gate, wait) = channel();
    event_loop.post(Event::WaitFor(wait)).unwrap();
    assert_eq!(seen.recv(), Ok(Seen::Waiting));
    gate
}

#[test]
fn events_keep_their_order_and_posting_does_not_wait_for_the_handler() {
    let (event_loop, seen) = started();
    let gate = hold(&event_loop, &seen);
    (1..=1000).for_each(|n| event_loop.post(Event::Say(n)).unwrap());
    drop(gate);
    assert!(seen.iter().skip(1).take(1000).eq((1..=1000).map(Seen::Said)));
}

#[test]
fn every_event_from_many_threads_is_handled_once() {
    let (event_loop, seen) = started();
    thread::scope(|scope| {
        for _ in 0..5 {
            scope.spawn(|| (0..100).for_each(|n| event_loop.post(Event::Say(n)).unwrap()));
        }
    });
    event_loop.post(Event::Stop).unwrap();
    assert_eq!(seen.iter().filter(|seen| matches!(seen, Seen::Said(_))).count(), 500);
}

#[test]
fn a_loop_runs_once_and_handles_early_events_after_its_start_hook() {
    let (event_loop, seen) = new();
    event_loop.post(Event::Say(1)).unwrap();
    assert!(!event_loop.is_active());
    event_loop.start().unwrap();
    assert!(event_loop.is_active());
    assert!(matches!(event_loop.start(), Err(StartError::Running)));
    assert!(seen.iter().take(2).eq([Seen::Start, Seen::Said(1)]));
    event_loop.stop();
    assert!(!event_loop.is_active());
    assert!(matches!(event_loop.start(), Err(StartError::Stopped)));
}

#[test]
fn errors_and_panics_reach_the_error_hook_and_the_loop_goes_on() {
    let (event_loop, seen) = started();
    for event in [Event::Fail, Event::Panic, Event::Say(2)] {
        event_loop.post(event).unwrap();
    }
    let expected =
        [Seen::Error("refused".into()), Seen::Error("panicked: boom".into()), Seen::Said(2)];
    assert!(seen.iter().take(3).eq(expected));
    assert!(event_loop.is_active());
}

#[test]
fn stop_waits_for_the_handler_drops_the_queue_and_runs_its_hook_once() {
    let (event_loop, seen) = started();
    let gate = hold(&event_loop, &seen);
    event_loop.post(Event::Say(2)).unwrap();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| event_loop.stop());
        }
        while event_loop.post(Event::Say(3)).is_ok() {
            thread::yield_now();
        }
        drop(gate);
    });
    assert!(seen.try_iter().eq([Seen::Returned, Seen::Stop]));
}

#[test]
fn the_handler_can_stop_its_own_loop() {
    let (event_loop, seen) = new();
    event_loop.post(Event::Stop).unwrap();
    event_loop.post(Event::Say(1)).unwrap();
    event_loop.start().unwrap();
    assert!(seen.iter().eq([Seen::Start, Seen::Returned, Seen::Stop]));
    assert!(event_loop.post(Event::Say(2)).is_err());
}

#[test]
fn a_loop_that_never_started_still_runs_its_stop_hook_once() {
    let (event_loop, seen) = new();
    event_loop.post(Event::Say(1)).unwrap();
    event_loop.stop();
    drop(event_loop);
    assert!(seen.iter().eq([Seen::Stop]));
}

#[test]
fn no_accepted_event_outlives_a_racing_stop() {
    for _ in 0..200 {
        let (event_loop, seen) = started();
        let (gate, wait) = channel();
        thread::scope(|scope| {
            scope.spawn(|| event_loop.stop());
            gate.send(()).unwrap();
            event_loop.post(Event::WaitFor(wait)).ok();
        });
        assert!(gate.send(()).is_err(), "the event is still queued");
        assert_eq!(seen.try_iter().last(), Some(Seen::Stop));
    }
}
