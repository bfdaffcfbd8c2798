use itertools::Itertools;
use serde_json::json;
use simple_dns::{
    CLASS, Name, Packet, PacketFlag, Question, RCODE, ResourceRecord, TYPE,
    rdata::{OPT, RData},
};

use super::{DB, GUEST, WEB, World};
use crate::{backends::containers::network::dns::Query, model::network::Protocol};

fn ask(world: &World, name: &str, type_: TYPE, protocol: Protocol, size: Option<u16>) -> Vec<u8> {
    let mut query = Packet::new_query(7);
    query.questions.push(Question::new(Name::new_unchecked(name), type_.into(), CLASS::IN.into(), false));
    *query.opt_mut() = size.map(|udp_packet_size| OPT { opt_codes: Vec::new(), udp_packet_size, version: 0 });
    Query::parse(&query.build_bytes_vec().unwrap()).unwrap().answer(&world.view(), protocol).unwrap()
}

fn describe(record: &ResourceRecord) -> String {
    match &record.rdata {
        RData::A(it) => std::net::Ipv4Addr::from(it.address).to_string(),
        RData::CNAME(it) => format!("alias {}", it.0),
        RData::PTR(it) => it.0.to_string(),
        RData::SRV(it) => format!("{} {} {}", it.weight, it.port, it.target),
        RData::TXT(it) => String::try_from(it.clone()).unwrap(),
        other => format!("{other:?}"),
    }
}

#[test]
fn each_name_of_the_specification_has_its_records() {
    let mut world = World::new();
    let unready = json!({"addresses": [GUEST], "hostname": "db-1", "conditions": {"ready": false}});
    let endpoints = json!([{"addresses": [DB], "hostname": "db-0"}, {"addresses": [WEB]}, unready]);
    world.service("db", json!({"clusterIP": "None"}), endpoints);
    world.service("web", json!({"clusterIP": "172.30.1.1"}), json!([{"addresses": [WEB]}]));
    world.service("empty", json!({"clusterIP": "None"}), json!([]));
    for (name, target) in [("near", "web.shop.svc.cluster.local."), ("far", "example.com")] {
        world.service(name, json!({"type": "ExternalName", "externalName": target}), json!([]));
    }
    // `@` stands for `shop.svc.cluster.local`.
    let table = [
        ("web.@", TYPE::A, "172.30.1.1"),
        ("WEB.@", TYPE::A, "172.30.1.1"),
        ("web.@", TYPE::AAAA, "no data"),
        ("web.@", TYPE::SRV, "100 80 web.@, 172.30.1.1"),
        ("_http._tcp.web.@", TYPE::SRV, "100 80 web.@, 172.30.1.1"),
        ("_http._udp.web.@", TYPE::SRV, "no name"),
        ("10-128-1-1.web.@", TYPE::A, "10.128.1.1"),
        ("db.@", TYPE::A, "10.128.1.2, 10.128.1.1"),
        ("db-0.db.@", TYPE::A, "10.128.1.2"),
        ("db-1.db.@", TYPE::A, "no name"),
        ("_http._tcp.db.@", TYPE::SRV, "50 5432 db-0.db.@, 50 5432 10-128-1-1.db.@, 10.128.1.2, 10.128.1.1"),
        ("empty.@", TYPE::A, "no name"),
        ("absent.@", TYPE::A, "no name"),
        ("near.@", TYPE::A, "alias web.@, 172.30.1.1"),
        ("near.@", TYPE::CNAME, "alias web.@"),
        ("far.@", TYPE::A, "alias example.com"),
        ("1.1.30.172.in-addr.arpa", TYPE::PTR, "web.@"),
        ("2.1.128.10.in-addr.arpa", TYPE::PTR, "db-0.db.@"),
        ("1.2.128.10.in-addr.arpa", TYPE::PTR, "no name"),
        ("10-9-8-7.shop.pod.cluster.local", TYPE::A, "10.9.8.7"),
        ("10-9-8-7.absent.pod.cluster.local", TYPE::A, "no name"),
        ("dns-version.cluster.local", TYPE::TXT, "1.1.0"),
        ("dns-default.openshift-dns.svc.cluster.local", TYPE::A, "172.30.0.10"),
        ("@", TYPE::A, "no data"),
        ("svc.cluster.local", TYPE::A, "no data"),
        ("absent.svc.cluster.local", TYPE::A, "no name"),
        ("a.b.c.db.@", TYPE::A, "no name"),
        ("a/b.@", TYPE::A, "no name"),
        ("example.com", TYPE::A, "no name"),
    ];
    for (name, type_, expected) in table {
        let name = name.replace('@', "shop.svc.cluster.local");
        let reply = ask(&world, &name, type_, Protocol::Udp, None);
        let reply = Packet::parse(&reply).unwrap();
        let got = match (reply.rcode(), &reply.answers[..]) {
            (RCODE::NameError, []) => "no name".to_owned(),
            (RCODE::NoError, []) => "no data".to_owned(),
            (_, answers) => answers.iter().chain(&reply.additional_records).map(describe).join(", "),
        };
        assert_eq!(got.replace("shop.svc.cluster.local", "@"), expected, "{type_:?} of {name}");
        assert_eq!(
            reply.name_servers.len() == 1,
            reply.answers.is_empty() && name.ends_with("cluster.local"),
            "{name}"
        );
    }
}

#[test]
fn a_long_answer_is_truncated_over_udp_and_whole_over_tcp() {
    let mut world = World::new();
    let endpoints = (1..=100).map(|last| json!({"addresses": [format!("10.128.3.{last}")]}));
    world.service("db", json!({"clusterIP": "None"}), endpoints.collect());
    let received = |protocol, size| {
        let bytes = ask(&world, "db.shop.svc.cluster.local", TYPE::A, protocol, size);
        let reply = Packet::parse(&bytes).unwrap();
        (reply.answers.len(), reply.has_flags(PacketFlag::TRUNCATION), reply.opt().is_some())
    };
    assert_eq!(received(Protocol::Udp, None), (29, true, false));
    assert_eq!(received(Protocol::Udp, Some(4096)), (73, true, true));
    assert_eq!(received(Protocol::Tcp, None), (100, false, false));
    assert!(Query::parse(b"no query").is_none());
}
