//! The state machine against devcore's model, under seeded random orders of events.

use std::collections::HashSet;

use devcore::beat::Desired as Order;
use devcore::model::Core;

use super::*;
use crate::wire::reply::Reply;
use crate::wire::request::{self, Identity, ProcessEntry};

#[derive(Default)]
struct World {
    core: Core,
    process: Process,
    /// The reply to the beat in flight.
    in_flight: Option<Command>,
    /// Whether the live run has been told to stop.
    run: Option<bool>,
    /// Every command so far. Its token is its position, from 1.
    orders: Vec<Order>,
    acted_on: HashSet<i64>,
}

impl World {
    fn send_beat(&mut self) {
        let identity =
            Identity { worker_name: "w", framework: "c", host: "h", heartbeat_interval: 1 };
        let entry = ProcessEntry::new("p", ProcessType::Endless, self.process.report());
        let beat = serde_json::from_slice(&request::beat(&identity, [entry].into_iter())).unwrap();
        let json = serde_json::to_string(&self.core.heartbeat(beat).unwrap()).unwrap();
        Reply::parse(&json).unwrap().read_entries(|entry| self.in_flight = Some(entry.command()));
    }

    fn deliver_reply(&mut self) {
        let Some(command) = self.in_flight else { return };
        let before = self.process.report().ack_token;
        let action = self.process.receive(command, false);
        let after = self.process.report().ack_token;
        assert!(after >= before, "the token went back");
        assert_ne!(action, Action::WarnOfNamesake, "there is no twin");
        if command.desired == Desired::Running && after > before {
            assert_eq!(self.run, Some(false), "a start was acknowledged without being accepted");
        }
        if action == Action::Stop {
            assert_eq!(self.run.replace(true), Some(false), "no run, or one told twice");
            self.act_on(command.token, Order::Stopping);
        }
    }

    fn accept(&mut self) {
        if let Some(Offer::Start(start)) = self.process.offer() {
            assert!(
                self.process.report().ack_token < start.token,
                "acknowledged before acceptance"
            );
            self.process.accept();
            assert_eq!(self.run.replace(false), None, "two runs overlap");
            self.act_on(start.token, Order::Running);
        }
    }

    fn act_on(&mut self, token: i64, order: Order) {
        assert_eq!(self.orders[token as usize - 1], order);
        assert!(self.acted_on.insert(token), "command {token} acted twice");
    }

    fn end_run(&mut self, failed: bool) {
        if self.run.take().is_some() {
            self.process.end(failed);
        }
    }

    fn order(&mut self, order: Order) {
        self.core.command(1, order).unwrap();
        self.orders.push(order);
    }

    fn random_step(&mut self, random: &mut fastrand::Rng) {
        match random.u8(..16) {
            0 | 1 => self.order(Order::Running),
            2 => self.order(Order::Stopping),
            // A new beat loses the reply to the last, unless it was delivered, perhaps twice.
            3..=6 => self.send_beat(),
            7..=10 => self.deliver_reply(),
            11 | 12 => self.accept(),
            13 => self.end_run(random.bool()),
            14 => self.process.fail_to_start(),
            _ => {
                if self.process.stop() {
                    assert_eq!(self.run.replace(true), Some(false));
                }
            }
        }
        let state = self.process.report().state;
        match self.run {
            Some(false) => assert_eq!(state, State::Running),
            Some(true) => assert_eq!(state, State::Stopping),
            None => assert!(matches!(state, State::Idle | State::Failed)),
        }
    }

    fn calm_down(&mut self) {
        for _ in 0..3 {
            if self.run == Some(true) {
                self.end_run(false);
            }
            self.send_beat();
            self.deliver_reply();
            self.accept();
        }
    }
}

#[test]
fn any_interleaving_acts_once_never_overlaps_and_converges() {
    let mut actions = 0;
    for seed in 0..500 {
        println!("seed {seed}");
        let (mut world, mut random) = (World::default(), fastrand::Rng::with_seed(seed));
        world.send_beat();
        for _ in 0..random.usize(1..150) {
            world.random_step(&mut random);
        }
        let last = if random.bool() { Order::Running } else { Order::Stopping };
        world.order(last);
        world.calm_down();

        let at_core = &world.core.list()[0];
        assert_eq!(at_core.ack_token, at_core.desired_token);
        assert_eq!(at_core.desired_state, Order::Idle);
        assert_eq!(world.run, (last == Order::Running).then_some(false));
        actions += world.acted_on.len();
    }
    assert!(actions > 1000, "only {actions} commands took effect, so little was tested");
}
