//! The metrics of the routers that learn or audit. They describe the store, so replicas agree.

use handover::RouterStatus;
use prometheus::{GaugeVec, Opts, Registry};

use crate::telemetry::metrics::{NAMESPACE, register};

/// A gauge's name, its help, and how it is read from a status.
type Definition = (&'static str, &'static str, fn(&RouterStatus) -> Option<f64>);

const DEFINITIONS: [Definition; 4] = [
    (
        "router_routes",
        "Whether the router can keep its precision",
        |status| Some(f64::from(status.routes)),
    ),
    (
        "router_learned_messages",
        "Stored messages that it has learned from",
        |status| Some(status.learned as f64),
    ),
    (
        "router_audits",
        "Its recent sure cases that went to the model",
        |status| Some(status.audits as f64),
    ),
    (
        "router_agreement",
        "The share of those that the model agreed with",
        RouterStatus::agreement,
    ),
];

/// `RouterGauges` holds one gauge for each of the definitions, labelled by agent.
pub(crate) struct RouterGauges {
    gauges: [GaugeVec; DEFINITIONS.len()],
}

impl RouterGauges {
    pub fn new(registry: &Registry) -> Self {
        let gauges = DEFINITIONS.map(|(name, help, _)| {
            let options = Opts::new(name, help).namespace(NAMESPACE);
            register(registry, GaugeVec::new(options, &["agent"]))
        });
        Self { gauges }
    }

    /// Shows these routers, in place of any that a team had before it was reloaded.
    pub fn set(&self, routers: &[RouterStatus]) {
        for (gauge, (_, _, read)) in self.gauges.iter().zip(DEFINITIONS) {
            gauge.reset();
            for router in routers {
                if let Some(value) = read(router) {
                    gauge.with_label_values(&[router.agent.as_str()]).set(value);
                }
            }
        }
    }
}
