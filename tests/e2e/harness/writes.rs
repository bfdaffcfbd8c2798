//! The API server's own count of the writes that it was sent, refused ones included.

use std::collections::BTreeMap;

use super::TestCluster;

/// The number of writes to each resource.
pub type Writes = BTreeMap<String, usize>;

impl TestCluster {
    pub fn writes(&self) -> Writes {
        self.count_writes(|_| true)
    }

    pub fn denied_writes(&self) -> Writes {
        self.count_writes(|line| line.contains(r#"code="403""#))
    }

    fn count_writes(&self, is_counted: impl Fn(&str) -> bool) -> Writes {
        let mut counts = Writes::new();
        for line in
            self.kubectl("get --raw /metrics").lines().filter(|line| line.starts_with("apiserver_request_total{"))
        {
            let label = |name: &str| line.split(&format!(",{name}=\"")).nth(1).unwrap().split('"').next().unwrap();
            if is_counted(line) && !["GET", "LIST", "WATCH"].contains(&label("verb")) {
                let count: f64 = line.rsplit(' ').next().unwrap().parse().unwrap();
                *counts.entry(label("resource").to_owned()).or_default() += count as usize;
            }
        }
        counts
    }

    pub fn writes_since(&self, before: &Writes) -> Writes {
        let mut counts = self.writes();
        counts.retain(|resource, count| {
            *count -= before.get(resource).unwrap_or(&0);
            *count > 0
        });
        counts
    }
}
