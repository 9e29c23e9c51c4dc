//! A statement's memory limit.

use std::fmt;

use datafusion::{
    common::Result,
    execution::memory_pool::{
        FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
    },
};

/// The bytes that an operator which cannot spill may hold beyond the limit. They cover the few
/// batches that a merge needs.
const OVERCOMMIT_BYTES: usize = 16 << 20;

/// The bytes that any operator may hold, however small its share of the limit is. With less it could
/// not merge what it has spilled.
const MIN_SHARE_BYTES: usize = 1 << 20;

/// A `FairSpillPool` that lets an operator which cannot spill exceed the limit slightly. The plain
/// pool fails the statement when spilling operators hold all the memory and another operator needs
/// one batch.
#[derive(Debug)]
pub struct Pool(FairSpillPool);

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self(FairSpillPool::new(limit))
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "statement"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.0.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.0.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.0.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.0.shrink(reservation, shrink);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        self.0.try_grow(reservation, additional).or_else(|error| {
            let consumer = reservation.consumer();
            // `RepartitionExec` holds few batches, and can deadlock if it spills them.
            let has_no_choice = reservation.size() == 0
                || !consumer.can_spill()
                || consumer.name().starts_with("RepartitionExec");
            let allowed = if has_no_choice { OVERCOMMIT_BYTES } else { MIN_SHARE_BYTES };
            if reservation.size() + additional <= allowed {
                self.0.grow(reservation, additional);
                return Ok(());
            }
            Err(error)
        })
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.memory_limit()
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}
