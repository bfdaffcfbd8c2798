//! Lists the reasons why a kubelet may be silent, that is, send no heartbeats or status updates.

use jiff::Timestamp;

use crate::model::{
    object::ObjectId,
    reason::{Code, Explain, Reason},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Silence {
    #[error("its host no longer holds the instance that registered it")]
    InstanceGone,
    #[error("its host is powered off")]
    PoweredOff { since: Timestamp },
    #[error("its host is booting")]
    Booting { since: Timestamp },
    #[error("its kubelet is down, by a fault")]
    Down,
    #[error("its host is cut off from the network, by a fault")]
    Partitioned,
    #[error("its kubelet has stopped renewing its lease")]
    LeaseExpired,
}

impl Explain for Silence {
    fn explain(&self, _: &ObjectId) -> Reason {
        match *self {
            Self::InstanceGone => Reason::new(Code::InstanceGone, self),
            Self::PoweredOff { since } => Reason::new(Code::HostPoweredOff, self).since(since),
            Self::Booting { since } => Reason::new(Code::HostBooting, self).since(since),
            Self::Down => Reason::new(Code::KubeletDown, self),
            Self::Partitioned => Reason::new(Code::NetworkPartition, self),
            Self::LeaseExpired => Reason::new(Code::LeaseExpired, self),
        }
    }
}
