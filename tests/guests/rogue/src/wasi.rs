//! What a component from another toolchain might ask of WASI.

use serde::Deserialize;
use wasip2::sockets::network::IpAddressFamily::Ipv4;
use wasip2::sockets::{tcp_create_socket, udp_create_socket};
use wasip2::{cli, clocks, filesystem};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Wasi {
    SleepForAnHour,
    Exit,
    Print,
    /// Says what it has been given.
    LookAround,
}

impl Wasi {
    pub fn commit(&self) -> String {
        match self {
            Self::SleepForAnHour => clocks::monotonic_clock::subscribe_duration(3600 * 1_000_000_000).block(),
            Self::Exit => cli::exit::exit(Err(())),
            Self::Print => {
                _ = cli::stdout::get_stdout().blocking_write_and_flush(b"to standard output\n");
                _ = cli::stderr::get_stderr().blocking_write_and_flush(b"unfinished, to standard error");
            }
            Self::LookAround => {
                let folders = filesystem::preopens::get_directories();
                let variables = cli::environment::get_environment();
                let tcp = tcp_create_socket::create_tcp_socket(Ipv4).map_or_else(|error| error.name(), |_| "a socket");
                let udp = udp_create_socket::create_udp_socket(Ipv4).map_or_else(|error| error.name(), |_| "a socket");
                return format!("{} folders, {} variables, tcp: {tcp}, udp: {udp}", folders.len(), variables.len());
            }
        }
        "done".into()
    }
}
