//! How much one customer may ask of this process.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use axum::http::Method;
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use handover::{Code, Error, Name};
use parking_lot::Mutex;

/// How many times a customer may read for each message that they may send.
const READS_PER_MESSAGE: NonZeroU32 = NonZeroU32::new(10).unwrap();

/// A `CustomerRate` limits how often each customer sends requests, with whichever token.
pub(crate) struct CustomerRate {
    messages: Budget,
    reads: Budget,
}

impl CustomerRate {
    pub fn new(messages_per_minute: NonZeroU32) -> Self {
        let reads_per_minute = messages_per_minute.saturating_mul(READS_PER_MESSAGE);
        Self {
            messages: Budget::new(messages_per_minute, "messages and commands"),
            reads: Budget::new(reads_per_minute, "reads"),
        }
    }

    /// Counts a request, or refuses it with the time until there is room for it.
    pub fn admit(&self, customer: &Name, method: &Method) -> Result<(), Error> {
        if method.is_safe() {
            self.reads.spend(customer)
        } else {
            self.messages.spend(customer)
        }
    }

    /// Frees the memory of the customers whose budgets are full again.
    pub fn forget_idle_customers(&self) {
        for budget in [&self.messages, &self.reads] {
            budget.limiter.retain_recent();
            budget.limiter.shrink_to_fit();
        }
    }
}

/// A number of requests for each customer. It may be spent at once, and refills over a minute.
struct Budget {
    per_minute: NonZeroU32,
    limiter: DefaultKeyedRateLimiter<Name>,
    /// What is limited, in the words of the error message.
    description: &'static str,
}

impl Budget {
    fn new(per_minute: NonZeroU32, description: &'static str) -> Self {
        Self {
            per_minute,
            limiter: RateLimiter::keyed(Quota::per_minute(per_minute)),
            description,
        }
    }

    fn spend(&self, customer: &Name) -> Result<(), Error> {
        let Err(refusal) = self.limiter.check_key(customer) else {
            return Ok(());
        };
        let pause = refusal.wait_time_from(self.limiter.clock().now());
        let limit = format!("{} {} a minute", self.per_minute, self.description);
        Err(over_limit(&limit, "wait for as long as `Retry-After` says").with_retry_after(pause))
    }
}

/// `CustomerStreams` limits how many streams each customer has open.
pub(crate) struct CustomerStreams {
    max: NonZeroU32,
    /// The counts of the customers who have any.
    open: Arc<Mutex<HashMap<Name, u32>>>,
}

impl CustomerStreams {
    pub fn new(max: NonZeroU32) -> Self {
        Self {
            max,
            open: Arc::default(),
        }
    }

    /// Returns a slot for one more stream, or an error at once if the customer has none left.
    pub fn admit(&self, customer: &Name) -> Result<StreamSlot, Error> {
        let mut open = self.open.lock();
        let count = open.entry(customer.clone()).or_default();
        if *count >= self.max.get() {
            let limit = format!("{} open streams", self.max);
            return Err(over_limit(&limit, "close one, and try again"));
        }

        *count += 1;
        Ok(StreamSlot {
            customer: customer.clone(),
            open: self.open.clone(),
        })
    }
}

/// One of a customer's open streams. Dropping it makes room for another.
pub(crate) struct StreamSlot {
    customer: Name,
    open: Arc<Mutex<HashMap<Name, u32>>>,
}

impl Drop for StreamSlot {
    fn drop(&mut self) {
        let mut open = self.open.lock();
        match open.get_mut(&self.customer) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(open.remove(&self.customer)),
        }
    }
}

fn over_limit(limit: &str, hint: &str) -> Error {
    let message = format!("this customer is at the limit of {limit}");
    Error::new(Code::Overloaded, message, hint)
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU32;
    use std::thread::sleep;
    use std::time::Duration;

    use axum::http::Method;
    use handover::Name;

    use super::{CustomerRate, CustomerStreams};

    #[test]
    fn nothing_is_kept_of_customers_who_have_left() {
        // At this rate, a budget is full again after a millisecond.
        let rate = CustomerRate::new(NonZeroU32::new(60_000).unwrap());
        let streams = CustomerStreams::new(NonZeroU32::new(2).unwrap());
        for number in 0..100 {
            let customer = Name::from(format!("customer-{number}"));
            rate.admit(&customer, &Method::POST).unwrap();
            let _both = [streams.admit(&customer), streams.admit(&customer)].map(Result::unwrap);
        }
        assert_eq!(rate.messages.limiter.len(), 100);

        sleep(Duration::from_millis(10));
        rate.forget_idle_customers();

        assert!(rate.messages.limiter.is_empty());
        assert!(streams.open.lock().is_empty());
    }
}
