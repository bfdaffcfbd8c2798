//! Makes the API server run Go's garbage collector after each burst of work. The API server is tuned to collect seldom,
//! and would otherwise keep the unused memory for minutes.

use std::{convert::Infallible, time::Duration};

use k8s_openapi::api::coordination::v1::Lease;
use kube::Client;
use tokio::{sync::watch, time::timeout};

use crate::model::object::Kind;

/// A burst of work is over once nothing has changed for this long.
const REST: Duration = Duration::from_secs(2);
/// Fewer changes than this leave too little garbage to be worth a collection.
const BURST: u64 = 200;

/// Counts the changes in the cluster.
#[derive(Clone, Default)]
pub struct Activity(watch::Sender<u64>);

impl Activity {
    pub fn observe(&self, kind: &Kind) {
        // Changes to Leases are not counted, since Leases are renewed even in an idle cluster.
        if !kind.is::<Lease>() {
            self.0.send_modify(|changes| *changes += 1);
        }
    }

    /// Makes the API server collect its garbage whenever the cluster goes quiet after a burst of changes, and also the
    /// first time that it is quiet after startup. This runs until the future is dropped.
    pub async fn shrink_api_server_at_rest(self, client: Client) -> Infallible {
        let mut changes = self.0.subscribe();
        loop {
            while timeout(REST, changes.changed()).await.is_ok() {}
            let collected_at = *changes.borrow();
            // The API server is made to collect garbage several times. After a collection, Go keeps as much memory as
            // was in use at the collection before. So only a later collection gives the system back the memory that the
            // last burst of work needed.
            for _ in 0..3 {
                if let Ok(collect) = http::Request::get("/debug/pprof/heap?gc=1").body(Vec::new()) {
                    let _ = client.send(collect.map(Into::into)).await;
                }
            }
            let _ = changes.wait_for(|changes| *changes >= collected_at + BURST).await;
        }
    }
}
