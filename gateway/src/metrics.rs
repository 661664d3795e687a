//! Prometheus metrics. No label value comes from a server or a caller.

use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::RwLock;
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Registry, Unit};
use toolgate::Host;
use toolgate::audit::{DecisionSource, Outcome, Record};

/// Bounds the cardinality of the `server` label. Under `extmcp`, server names come from
/// agentgateway, so the manifest does not bound them.
const MAX_SERVER_LABELS: usize = 256;
const FALLBACK_SERVER_LABEL: &str = "other";

type SingleLabel = [(&'static str, &'static str); 1];

#[derive(Debug)]
pub(crate) struct Metrics {
    server_labels: RwLock<HashSet<Arc<str>>>,
    decisions: Family<DecisionLabels, Counter>,
    decision_durations: Family<SingleLabel, Histogram>,
    reloads: Family<SingleLabel, Counter>,
    config_stale: Gauge,
    pub store_down: Gauge,
    pub sessions: Gauge,
}

/// The field names are the label names.
#[derive(Clone, Debug, EncodeLabelSet, Eq, Hash, PartialEq)]
struct DecisionLabels {
    server: Arc<str>,
    phase: &'static str,
    verdict: &'static str,
    would: &'static str,
    by: &'static str,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            server_labels: RwLock::default(),
            decisions: Family::default(),
            decision_durations: Family::new_with_constructor(create_duration_histogram),
            reloads: Family::default(),
            config_stale: Gauge::default(),
            store_down: Gauge::default(),
            sessions: Gauge::default(),
        }
    }
}

/// Creates a histogram with buckets from 4 µs to about 1 s.
fn create_duration_histogram() -> Histogram {
    Histogram::new(exponential_buckets(4e-6, 4.0, 10))
}

impl Metrics {
    pub(crate) fn record_decision(&self, record: &Record<'_>) {
        let phase = record.phase.as_str();
        let labels = DecisionLabels {
            server: self.intern_server_label(&record.server),
            phase,
            verdict: record.verdict.as_str(),
            would: record.would.map_or("", Outcome::as_str),
            by: record.by.map_or("", DecisionSource::as_str),
        };
        self.decisions.get_or_create(&labels).inc();
        let seconds = record.micros as f64 / 1e6;
        self.decision_durations.get_or_create(&[("phase", phase)]).observe(seconds);
    }

    pub(crate) fn record_reload_success(&self) {
        self.reloads.get_or_create(&[("outcome", "ok")]).inc();
        self.config_stale.set(0);
    }

    pub(crate) fn record_reload_failure(&self) {
        self.reloads.get_or_create(&[("outcome", "failed")]).inc();
        self.config_stale.set(1);
    }

    fn intern_server_label(&self, server_name: &str) -> Arc<str> {
        if let Some(label) = self.server_labels.read().get(server_name) {
            return label.clone();
        }
        let mut labels = self.server_labels.write();
        // The encoder does not escape label values.
        let needs_escaping = server_name
            .contains(|character: char| character.is_control() || matches!(character, '"' | '\\'));
        let label = if needs_escaping || labels.len() >= MAX_SERVER_LABELS {
            Arc::from(FALLBACK_SERVER_LABEL)
        } else {
            Arc::from(server_name)
        };
        labels.insert(Arc::clone(&label));
        label
    }

    /// Encodes these metrics, and those read from `host`, in the OpenMetrics text format.
    pub(crate) fn encode(&self, host: &Host) -> String {
        let config = Info::new(vec![("digest", host.digest().to_string())]);
        let audit_down = ConstGauge::new(i64::from(!host.audit().is_healthy()));
        let audit_lost = ConstCounter::new(host.audit().dropped_count());
        let durations = self.decision_durations.clone();

        let mut registry = Registry::with_prefix("toolgate");
        registry.register("decisions", "Decisions made", self.decisions.clone());
        registry.register_with_unit("decision", "Time to decide", Unit::Seconds, durations);
        registry.register("sessions", "Sessions that `serve` has open", self.sessions.clone());
        registry.register("reloads", "Attempts to reload", self.reloads.clone());
        registry.register("config", "The configuration in force", config);
        registry.register(
            "config_stale",
            "Whether the last reload failed",
            self.config_stale.clone(),
        );
        registry.register("store_down", "Whether pins cannot be read", self.store_down.clone());
        registry.register("audit_down", "Whether audit records cannot be written", audit_down);
        registry.register("audit_lost", "Audit records lost", audit_lost);

        let mut output = String::new();
        // Writing to a `String` cannot fail.
        _ = text::encode(&mut output, &registry);
        output
    }
}
