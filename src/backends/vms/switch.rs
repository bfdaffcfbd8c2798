//! The Ethernet switch between the VMs. Each frame is one datagram on a Unix socket, so it needs no privilege.

use std::{
    collections::HashMap,
    fs, io,
    os::unix::net::UnixDatagram,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

/// A frame for a guest that is slow to read is dropped after this long, since all other guests wait meanwhile.
const SEND_TIMEOUT: Duration = Duration::from_millis(20);
/// Once the switch has learnt this many MAC addresses, it forgets them all and learns anew. The table would otherwise
/// keep growing, since each new pod has its own address.
const MOST_ADDRESSES: usize = 16_384;

type Mac = [u8; 6];

/// Starts the switch on a socket at `path`. For as long as this process lives, a thread forwards frames between the
/// VMs' sockets in the folder `ports`.
pub fn start(path: &Path, ports: &Path) -> io::Result<()> {
    fs::create_dir_all(ports)?;
    // An earlier emulator may have left its socket here.
    let _ = fs::remove_file(path);
    let socket = UnixDatagram::bind(path)?;
    socket.set_write_timeout(Some(SEND_TIMEOUT))?;
    let mut switch = Switch { socket, ports: ports.to_owned(), learnt: HashMap::new() };
    thread::Builder::new().name("switch".to_owned()).spawn(move || {
        let mut frame = vec![0; 1 << 16];
        loop {
            match switch.socket.recv_from(&mut frame) {
                Ok((length, from)) => _ = from.as_pathname().and_then(|from| switch.forward(&frame[..length], from)),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return tracing::error!("the VMs' network has failed: {error}"),
            }
        }
    })?;
    Ok(())
}

struct Switch {
    socket: UnixDatagram,
    ports: PathBuf,
    learnt: HashMap<Mac, PathBuf>,
}

impl Switch {
    /// Forwards a frame to its destination's port, or to all ports if the destination is unknown. Returns `None` if the
    /// frame is too short, or the ports cannot be listed.
    fn forward(&mut self, frame: &[u8], from: &Path) -> Option<()> {
        let (destination, rest) = frame.split_first_chunk::<6>()?;
        if self.learnt.len() >= MOST_ADDRESSES {
            self.learnt.clear();
        }
        self.learnt.insert(*rest.first_chunk()?, from.to_owned());
        // A frame for an unknown address goes to all ports. That covers broadcast and multicast too, since no frame
        // comes from such an address, and so it is never learnt.
        let ports = match self.learnt.get(destination) {
            Some(port) => vec![port.clone()],
            None => fs::read_dir(&self.ports).ok()?.flatten().map(|entry| entry.path()).collect(),
        };
        for port in ports.iter().filter(|port| *port != from) {
            // A failed send is ignored: as on a real network, a frame for a VM that is off is lost.
            let _ = self.socket.send_to(frame, port);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_flooded_only_until_its_destination_has_spoken() {
        let folder = tempfile::tempdir().unwrap();
        let (switch, ports) = (folder.path().join("switch"), folder.path().join("ports"));
        start(&switch, &ports).unwrap();
        let [a, b, c] = ["a", "b", "c"].map(|name| UnixDatagram::bind(ports.join(name)).unwrap());
        let send =
            |port: &UnixDatagram, to: u8, from: u8| port.send_to(&[[to; 6], [from; 6]].concat(), &switch).unwrap();
        let next = |port: &UnixDatagram| {
            let mut frame = [0; 12];
            port.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
            port.recv(&mut frame).unwrap();
            (frame[0], frame[6])
        };

        send(&a, 4, 2);
        assert_eq!([next(&b), next(&c)], [(4, 2); 2]);
        send(&b, 2, 4);
        send(&b, 0xff, 4);
        assert_eq!([next(&a), next(&a)], [(2, 4), (0xff, 4)]);
        assert_eq!(next(&c), (0xff, 4));
    }
}
