//! The task that serves a window's requests at their target. They are active messages.
//!
//! It does one request at a time, in the order of arrival. That makes updates atomic and ordered.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Context;

use rankwire_engine::Operation;
use rankwire_tuning::fixed::window::MOST_REPLIES;

use super::Remote;
use super::lock_queue::{LockQueue, Waiter};
use super::wire::{Command, LONGEST_REQUEST, MOST_DATA, Request, Tag};
use crate::p2p::Source;
use crate::request::when;
use crate::rma::span::{Span, gather, scatter};
use crate::rma::update::Update;
use crate::scratch::Scratch;

pub struct Server {
    window: Arc<Remote>,
    /// Where the present request applies.
    spans: Vec<Span>,
    /// Room for the values that an update works on.
    values: Vec<u8>,
    /// Replies that are on their way, with the memory that they are sent from.
    replies: Vec<(Operation, Option<Scratch<u8>>)>,
    lock: LockQueue,
    /// For each origin, the offset of the first write that was refused since its last flush.
    refused: HashMap<usize, usize>,
}

impl Server {
    pub fn new(window: Arc<Remote>) -> Server {
        let (spans, values, replies, lock, refused) = Default::default();
        Server { window, spans, values, replies, lock, refused }
    }

    /// Ends once the window is closed, or a member has died.
    pub async fn run(mut self) {
        let window = self.window.clone();
        let mut requests = window.comm.handle(Tag::Request as i32);
        loop {
            let is_closed = |context: &mut Context| {
                // The end of a reply wakes this task too, which then frees its memory.
                self.unfinished_replies(context);
                window.closing.register(context.waker());
                window.is_closed.load(Ordering::Acquire)
            };
            let Some((origin, bytes)) = requests.next(LONGEST_REQUEST, is_closed).await else { break };
            // No origin sends what cannot be decoded, and there is no telling what it would wait for.
            if let Some(request) = Request::decode(bytes) {
                self.serve(origin as usize, &request).await;
            }
            when(|context| {
                self.replies.len() < MOST_REPLIES || self.unfinished_replies(context) < MOST_REPLIES
            })
            .await;
        }
        when(|context| self.unfinished_replies(context) == 0).await;
    }

    fn unfinished_replies(&mut self, context: &Context) -> usize {
        self.replies.retain_mut(|(send, _)| send.poll_outcome(context).is_none());
        self.replies.len()
    }

    async fn serve(&mut self, origin: usize, request: &Request<'_>) {
        match request.command {
            Command::Put => match self.locate(request) {
                Some(len) if len == request.data.len() => scatter(&self.spans, request.data),
                _ => self.refuse_write(origin, request),
            },
            Command::LongPut => {
                let room = self.locate_run(request).map(Span::buffer);
                if room.is_none() {
                    self.refuse_write(origin, request);
                }
                let room = room.unwrap_or_default();
                self.window.comm.start_receive(room, Source::Rank(origin), Tag::Data as i32, 0).await;
            }
            Command::Get => self.get(origin, request),
            Command::Update { update, fetches } => match self.update(update, fetches, request) {
                old if fetches => self.reply(origin, Tag::Reply, old.unwrap_or_default()),
                Some(_) => {}
                None => self.refuse_write(origin, request),
            },
            Command::Flush => {
                let refused = self.refused.remove(&origin).map(|offset| offset.to_le_bytes().to_vec());
                self.reply(origin, Tag::Reply, refused.unwrap_or_default());
            }
            Command::Lock { lock, may_overtake } => {
                self.lock.ask(Waiter { origin, lock, may_overtake });
                self.grant_locks();
            }
            Command::Unlock => {
                self.lock.release();
                self.grant_locks();
            }
            Command::AskShape => {
                let (span, unit) = self.window.exposed.fixed_part();
                self.reply(origin, Tag::Shape, [span.len(), unit].map(usize::to_le_bytes).concat());
            }
        }
    }

    /// The request's memory, if it is one run and is in the window.
    fn locate_run(&self, request: &Request) -> Option<Span> {
        let mut strips = request.strips();
        let only = strips.next().filter(|strip| strip.count == 1 && strips.next().is_none())?;
        self.window.exposed.find(only.offset, only.len)
    }

    /// Finds the request's spans and returns their length, if they are in the window and within bounds.
    fn locate(&mut self, request: &Request) -> Option<usize> {
        self.spans.clear();
        let mut total = 0usize;
        for strip in request.strips() {
            let len = strip.len.checked_mul(strip.count).filter(|&len| len > 0)?;
            total = total.checked_add(len).filter(|&total| total <= MOST_DATA)?;
            for run in 0..strip.count {
                self.spans.push(self.window.exposed.find(strip.offset_of(run), strip.len)?);
            }
        }
        Some(total)
    }

    fn get(&mut self, origin: usize, request: &Request) {
        if let Some(span) = self.locate_run(request) {
            let send = self.window.send(origin, Tag::Reply, &span.buffer());
            return self.replies.extend(send.map(|send| (send, None)));
        }
        let data = self.locate(request).map(|len| {
            let mut data = vec![0; len];
            gather(&self.spans, &mut data);
            data
        });
        self.reply(origin, Tag::Reply, data.unwrap_or_default());
    }

    /// Returns the old values if they are wanted, or `None` if the update is refused.
    fn update(&mut self, update: Update, fetches: bool, request: &Request) -> Option<Vec<u8>> {
        let is_whole = |&len: &usize| len.is_multiple_of(update.element.size());
        let len = self
            .locate(request)
            .filter(is_whole)
            .filter(|&len| update.operand_len(len) == request.data.len())?;
        let mut old = vec![0; if fetches { len } else { 0 }];
        self.values.resize(len, 0);
        update.apply_alone(&self.spans, request.data, &mut self.values, fetches.then_some(&mut old));
        Some(old)
    }

    fn refuse_write(&mut self, origin: usize, request: &Request) {
        self.refused.entry(origin).or_insert(request.strips().next().map_or(0, |strip| strip.offset));
    }

    fn grant_locks(&mut self) {
        while let Some((origin, has_overtaken)) = self.lock.grant() {
            self.reply(origin, Tag::Granted, vec![has_overtaken.into()]);
        }
    }

    fn reply(&mut self, origin: usize, tag: Tag, data: Vec<u8>) {
        let data = Scratch::from(data);
        if let Some(send) = self.window.send(origin, tag, &data.buffer()) {
            self.replies.push((send, Some(data)));
        }
    }
}
