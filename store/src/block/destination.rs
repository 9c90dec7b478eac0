//! Decides where a new run goes: to memory, in the place of colder blocks if need be, or to disk.

use std::sync::{Arc, Weak};

use tindra_lineage::FailureKind;

use super::OftenOne;
use super::chunk::{Body, Outline};
use super::run::{Piece, Place, Run};
use crate::budget::Reach;
use crate::space::{Claim, Group, Resident};
use crate::usage::Tick;
use crate::{Account, BlockError, Client, Purpose, RecordType, Reservation};

/// What a new block is for, and who pays for its memory. See [`Store`](crate::Store).
#[derive(Clone)]
pub struct Destination {
    pub(crate) group: Arc<Group>,
    pub(crate) account: Arc<Account>,
    /// A result goes before all stored blocks, and is never evicted.
    pub(crate) is_result: bool,
}

impl Destination {
    /// Makes a run of `pieces`. `None` if the client is stopped first.
    pub(crate) fn place(
        &self,
        outlines: OftenOne<Outline>,
        mut pieces: OftenOne<Piece>,
        of: RecordType,
        client: &dyn Client,
    ) -> Result<Option<Arc<Run>>, BlockError> {
        let space = &self.group.space;
        self.group.touch();
        let is_flawed = match pieces.first() {
            Some(Piece::Chunk(chunk)) if let Body::Typed(list) = &chunk.body => {
                space.flaws.check(of, &|| client.allows_trial().then(|| list.find_flaw())?, client)
            }
            _ => false,
        };
        if space.encodes_everything {
            for (piece, outline) in pieces.iter_mut().zip(&outlines) {
                *piece = Piece::Frame(piece.to_frame(outline)?.to_vec().into());
            }
        }
        let footprint = |(piece, outline): (&Piece, &Outline)| match piece {
            Piece::Chunk(chunk) => chunk.footprint(outline, of),
            Piece::Frame(frame) => frame.len() + size_of::<Outline>() + size_of::<Piece>(),
        };
        let bytes = pieces.iter().zip(&outlines).map(footprint).sum();
        let last_resort = || self.last_resort(bytes, client);
        let room = self.room(bytes, client).or_else(|| is_flawed.then(last_resort)?);
        let (room, may_move) = match room {
            Some(room) => (room, !is_flawed && !self.is_result),
            None => match Place::on_disk(&pieces, &outlines, space, client) {
                Ok(place) => {
                    return Ok(place.map(|place| Run::new(outlines, of, &self.account, place)));
                }
                Err(BlockError::Failed(failure)) if failure.kind == FailureKind::Codec => {
                    let room = last_resort().ok_or_else(|| failure.clone())?;
                    client.on_flaw(&space.flaws.note_failure(of, &failure.message));
                    (room, false)
                }
                Err(error) => return Err(error),
            },
        };
        let run = Run::new(outlines, of, &self.account, Place::Memory(pieces, room));
        if may_move {
            self.group.add_resident(Arc::downgrade(&run) as Weak<dyn Resident>);
        }
        Ok(Some(run))
    }

    fn room(&self, bytes: usize, client: &dyn Client) -> Option<Reservation> {
        if self.is_result {
            return self.room_for_result(bytes, client);
        }
        self.group.admit(&self.account, bytes, Reach::for_block(bytes), self.group.begun, client)
    }

    /// Room for records that encoding would harm, at the cost of any block that can move.
    fn last_resort(&self, bytes: usize, client: &dyn Client) -> Option<Reservation> {
        if self.is_result {
            let room = self.account.hold(Purpose::Gathered, bytes);
            return self.account.has_result_room(3).then_some(room);
        }
        self.group.admit(&self.account, bytes, Reach::LastResort, Tick::NEVER, client)
    }

    fn room_for_result(&self, bytes: usize, client: &dyn Client) -> Option<Reservation> {
        let mut room = self.account.reserve(Purpose::Gathered);
        room.try_resize(bytes).then(|| {
            self.group.space.make_room(&self.account, Reach::Whole, &Claim::Absolute, client);
            room
        })
    }
}
