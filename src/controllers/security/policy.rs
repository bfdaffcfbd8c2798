//! Works out how an SCC applies in one namespace, whose annotations fill in the IDs that the SCC leaves open.

use k8s_openapi::api::core::v1::{Namespace, SELinuxOptions};

use crate::api::{
    meta::Meta,
    security::{GROUP_RANGES, GroupStrategy, IdRange, SELINUX_LEVEL, Scc, Strategy, UserStrategy, Words},
};

/// An SCC with its IDs resolved for one namespace. A field that is `None` allows any value.
pub struct Policy<'a> {
    pub scc: &'a Scc,
    pub volumes: Words,
    pub users: Option<IdRange>,
    pub se_linux: Option<SELinuxOptions>,
    pub fs_groups: Option<Vec<IdRange>>,
    pub supplemental_groups: Option<Vec<IdRange>>,
}

impl<'a> Policy<'a> {
    /// Applies an SCC to a namespace. `allotted` is that namespace's range of user IDs. The error says what the SCC
    /// lacks.
    pub fn new(scc: &'a Scc, namespace: &Namespace, allotted: IdRange) -> Result<Self, &'static str> {
        let UserStrategy { type_, uid, uid_range_min, uid_range_max } = scc.run_as_user;
        let users = match type_ {
            Strategy::MustRunAs => {
                Some(uid.map(|uid| IdRange { min: uid, max: uid }).ok_or("MustRunAs requires a UID")?)
            }
            Strategy::MustRunAsRange if uid_range_min.or(uid_range_max).is_none() => Some(allotted),
            Strategy::MustRunAsRange => Some(IdRange {
                min: uid_range_min.ok_or("MustRunAsRange requires a UIDRangeMin")?,
                max: uid_range_max.ok_or("MustRunAsRange requires a UIDRangeMax")?,
            }),
            Strategy::RunAsAny | Strategy::MustRunAsNonRoot => None,
        };
        let se_linux = (scc.se_linux_context.type_ == Strategy::MustRunAs).then(|| {
            let options = scc.se_linux_context.se_linux_options.clone().unwrap_or_default();
            let level = options.level.clone().filter(|level| !level.is_empty());
            let level = level.or(namespace.annotation(SELINUX_LEVEL).map(String::from));
            SELinuxOptions { level, ..options }
        });

        let listed = namespace.annotation(GROUP_RANGES).map(|list| list.split(',').map(str::parse).collect());
        let groups: Vec<IdRange> = listed.and_then(Result::ok).unwrap_or_else(|| vec![allotted]);
        let first_group = groups.iter().take(1).map(|range| IdRange { max: range.min, ..*range }).collect();
        let ranges = |GroupStrategy { type_, ranges }: &GroupStrategy, default| {
            (*type_ == Strategy::MustRunAs).then(|| ranges.clone().filter(|own| !own.is_empty()).unwrap_or(default))
        };
        let (fs_groups, supplemental_groups) =
            (ranges(&scc.fs_group, first_group), ranges(&scc.supplemental_groups, groups));
        Ok(Self { scc, volumes: scc.allowed_volumes(), users, se_linux, fs_groups, supplemental_groups })
    }
}
