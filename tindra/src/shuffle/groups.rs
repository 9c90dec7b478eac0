//! Groups of any size, as streams.
//!
//! Only the keys go into a table, which numbers them. The values are sorted by that number, and spill
//! as any sort does. Once the table is full, the records of further keys are split by key and put aside.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::rc::Rc;
use std::{fmt, iter, vec};

use hashbrown::HashTable;
use tindra_executor::{BlockWriter, Task};
use tindra_store::{Purpose, Reservation, tighten};

use super::{SPILL_BUCKETS, Sides, hash, read_spill_bucket, sort, spill_bucket};
use crate::graph::Batches;
use crate::{Data, Key};

/// One key's values on both sides.
pub(crate) struct Group<K, V, W> {
    pub(crate) key: K,
    pub(crate) left: Values<V>,
    pub(crate) right: Values<W>,
}

/// The groups of each of `pieces`, no two of which share a key. A group's values are gone once a later
/// group's have been read.
pub(crate) fn groups<K: Key, V: Data, W: Data, I, L, R>(
    task: &Task,
    mut pieces: I,
    (left_order, right_order): (L, R),
) -> impl Iterator<Item = Group<K, V, W>> + use<K, V, W, I, L, R>
where
    I: Iterator<Item = Sides<K, V, W>>,
    L: Fn(&V, &V) -> Ordering + Clone + 'static,
    R: Fn(&W, &W) -> Ordering + Clone + 'static,
{
    // Each with how often it has been split.
    let (reader, mut aside) = (task.clone(), Vec::<(Sides<K, V, W>, u32)>::new());
    let passes = iter::from_fn(move || {
        let next_piece = || Some((pieces.next()?, 0));
        let ((left, right), level) =
            aside.pop().or_else(next_piece).filter(|_| !reader.is_stopped())?;
        let mut keys = KeyNumbers::new(&reader, level);
        let (left, left_aside) = keys.sort_values(left, left_order.clone());
        let (right, right_aside) = keys.sort_values(right, right_order.clone());
        if keys.has_turned_away {
            let (left, right) = (left_aside.finish(), right_aside.finish());
            for bucket in 0..SPILL_BUCKETS {
                let left = read_spill_bucket(&reader, &left, bucket);
                aside.push(((left, read_spill_bucket(&reader, &right, bucket)), level + 1));
            }
        }
        let KeyNumbers { list, memory, .. } = keys;
        Some((0..).zip(list).map(move |(number, key)| {
            let _held = &memory;
            let left = Values { sorted: Rc::clone(&left), number };
            Group { key, left, right: Values { sorted: Rc::clone(&right), number } }
        }))
    });
    task.checked(passes.flatten())
}

/// Numbers keys in the order that they come.
struct KeyNumbers<'a, K> {
    task: &'a Task,
    level: u32,
    list: Vec<K>,
    numbers: HashTable<u32>,
    heap: usize,
    memory: Reservation,
    /// Once true it stays so, or a key could have values both here and aside.
    is_full: bool,
    has_turned_away: bool,
}

impl<'a, K: Key> KeyNumbers<'a, K> {
    fn new(task: &'a Task, level: u32) -> Self {
        let (list, numbers, heap, is_full, has_turned_away) = Default::default();
        let memory = task.account().reserve(Purpose::Working);
        Self { task, level, list, numbers, heap, memory, is_full, has_turned_away }
    }

    /// Returns the values of the keys that it has room for, and the other records.
    fn sort_values<V: Data>(
        &mut self,
        batches: Batches<(K, V)>,
        order: impl Fn(&V, &V) -> Ordering + Clone + 'static,
    ) -> (Stream<V>, BlockWriter<(K, V)>) {
        let (task, level) = (self.task, self.level);
        let mut aside = task.writer(SPILL_BUCKETS as usize);
        let mut numbered = batches.map(|batch| {
            let mut numbered = Vec::with_capacity(batch.len());
            for (key, value) in batch {
                let key_hash = hash(&key);
                match self.number(key_hash, key) {
                    Ok(number) => numbered.push((number, value)),
                    Err(key) => aside.push_rarely(spill_bucket(key_hash, level), (key, value)),
                }
            }
            numbered
        });
        let by_number =
            move |a: &(u32, V), b: &(u32, V)| a.0.cmp(&b.0).then_with(|| order(&a.1, &b.1));
        let rest = sort(
            task,
            0,
            &mut |all| numbered.next().map(|batch| all.extend(batch)).is_some(),
            by_number,
        );
        aside.flush();
        let sorted = Sorted { task: task.clone(), batch: Vec::new().into_iter(), rest };
        (Rc::new(RefCell::new(sorted)), aside)
    }

    /// Gives the key back if there is no room for it.
    #[inline]
    fn number(&mut self, key_hash: u64, mut key: K) -> Result<u32, K> {
        let Self { list, numbers, .. } = self;
        if let Some(number) = numbers.find(key_hash, |number| list[*number as usize] == key) {
            return Ok(*number);
        }
        if self.is_full {
            self.has_turned_away = true;
            return Err(key);
        }
        let number = list.len() as u32;
        self.heap += tighten(&mut key).heap;
        list.push(key);
        numbers.insert_unique(key_hash, number, |number| hash(&list[*number as usize]));
        // Both may be about to double.
        let bytes = 2 * (numbers.allocation_size() + size_of_val(list.as_slice())) + self.heap;
        self.is_full = !self.memory.covers(bytes) || number == u32::MAX - 1;
        Ok(number)
    }
}

/// What the groups of one pass read in turn.
type Stream<V> = Rc<RefCell<Sorted<V>>>;

/// Values in the order of their keys' numbers.
struct Sorted<V> {
    task: Task,
    batch: vec::IntoIter<(u32, V)>,
    rest: Batches<(u32, V)>,
}

/// The values of one key, as they come from memory or from disk. They end early if the task is
/// cancelled or its input fails, and what is made of them is then thrown away.
pub struct Values<V> {
    sorted: Stream<V>,
    number: u32,
}

impl<V> Iterator for Values<V> {
    type Item = V;

    #[inline]
    fn next(&mut self) -> Option<V> {
        let Sorted { task, batch, rest } = &mut *self.sorted.borrow_mut();
        while !task.should_stop() {
            match batch.as_slice().first().map(|(number, _)| number.cmp(&self.number)) {
                Some(Ordering::Equal) => return batch.next().map(|(_, value)| value),
                Some(Ordering::Greater) => return None,
                // An earlier group was not read to its end.
                Some(Ordering::Less) => drop(batch.next()),
                None => *batch = rest.next()?.into_iter(),
            }
        }
        None
    }
}

impl<V> iter::FusedIterator for Values<V> {}

impl<V> fmt::Debug for Values<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Values").finish_non_exhaustive()
    }
}
