//! A metric whose values are worked out at each scrape.

use std::fmt;

use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};

use crate::api::meta::ObjectKey;

pub type Labels = Vec<(&'static str, String)>;

pub fn labels(object: &ObjectKey, more: impl IntoIterator<Item = (&'static str, String)>) -> Labels {
    [("name", object.name.clone()), ("namespace", object.namespace.clone())].into_iter().chain(more).collect()
}

/// One metric at the moment of a scrape.
#[derive(Debug)]
pub struct Samples {
    pub name: &'static str,
    pub help: &'static str,
    pub type_: MetricType,
    pub values: Vec<(Labels, i64)>,
}

impl Samples {
    pub fn gauge(name: &'static str, help: &'static str, values: impl IntoIterator<Item = (Labels, i64)>) -> Self {
        Self { name, help, type_: MetricType::Gauge, values: Vec::from_iter(values) }
    }
}

impl Collector for Samples {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let mut metric = encoder.encode_descriptor(self.name, self.help, None, self.type_)?;
        self.values.iter().try_for_each(|(labels, value)| match labels.is_empty() {
            true => metric.encode_gauge(value),
            false => metric.encode_family(labels)?.encode_gauge(value),
        })
    }
}
