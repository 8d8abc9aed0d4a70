//! Loopback ports that stay free until a child process listens on them.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

/// A reserved loopback port.
///
/// Linux hands a bound port to nobody else, yet lets a server that sets `SO_REUSEADDR` (as Go and Rust do) listen on
/// it. So there is no race between choosing the port and using it, nor while the server restarts. On other systems the
/// port is only known to have been free.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    _reservation: Option<TcpSocket>,
}

impl Port {
    /// Reserves a port until the result is dropped.
    pub fn reserve() -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).context("cannot find a free loopback port")?;
        socket.set_reuseaddr(true)?;
        Ok(Self { address: socket.local_addr()?, _reservation: cfg!(target_os = "linux").then_some(socket) })
    }

    /// `127.0.0.1` and the port.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// The configuration of a client of a server with no TLS. It never retries, and spares itself loading the system's CAs.
pub fn plain_http(server: SocketAddr) -> Result<kube::Config> {
    let mut config = kube::Config::new(format!("http://{server}").parse()?);
    config.root_cert = Some(Vec::new());
    config.default_retry = false;
    Ok(config)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_port_admits_only_a_server_that_asks_to_reuse_it() {
        let port = Port::reserve().unwrap();
        assert!(TcpSocket::new_v4().unwrap().bind(port.address()).is_err());
        assert!(std::net::TcpListener::bind(port.address()).is_ok());
    }
}
