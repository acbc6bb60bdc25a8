//! Stands between mrrun and the NameNode, and holds up or refuses calls.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, Sender, channel};

use hadoop_native::proto::common::rpc_response_header_proto::RpcStatusProto;
use hadoop_native::proto::common::{
    RequestHeaderProto, RpcRequestHeaderProto, RpcResponseHeaderProto,
};
use prost::Message;

use super::folder::name_node;

/// The steps of publishing. At `addBlock` a file is open, and so under a lease of HDFS. The number
/// of `complete` calls varies, so they are none.
const CHANGES: [&str; 5] = ["mkdirs", "create", "addBlock", "rename2", "delete"];
/// `hrpc`, and three bytes of versions. Each message after it starts with its length.
const GREETING_BYTES: usize = 7;

pub struct Relay {
    pub address: String,
    /// Tells when the call is held up, and ends when the client has gone.
    pub held: Receiver<()>,
    /// Lets the call go on. Dropping it loses the call.
    pub resume: Sender<()>,
}

#[derive(Clone, Copy)]
pub enum Verdict {
    Pass,
    HangUp,
    /// Answers in the NameNode's place, with an exception of this class and message.
    Refuse(&'static str, &'static str),
}

/// Serves one connection. `should_hold` is asked about each change, until it says yes.
pub fn start(mut should_hold: impl FnMut(&str, &str) -> bool + Send + 'static) -> Relay {
    let (announce, held) = channel();
    let (resume, resumed) = channel();
    let mut has_held = false;
    let address = serve(move |call, text| {
        if has_held || !CHANGES.contains(&call) || !should_hold(call, text) {
            return Verdict::Pass;
        }
        has_held = true;
        if announce.send(()).is_ok() && resumed.recv().is_ok() {
            Verdict::Pass
        } else {
            Verdict::HangUp
        }
    });
    Relay {
        address,
        held,
        resume,
    }
}

/// Serves one connection, at the address that it returns. `judge` gets each call's name and text.
pub fn serve(mut judge: impl FnMut(&str, &str) -> Verdict + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let (client, _) = listener.accept().unwrap();
        let server = TcpStream::connect(name_node()).unwrap();
        let answers = Mutex::new(&client);
        std::thread::scope(|scope| {
            scope.spawn(|| forward_answers(&server, &answers));
            // It ends when the client hangs up.
            let _ = forward_calls(&client, &server, &answers, &mut judge);
            let _ = server.shutdown(Shutdown::Both);
        });
    });
    address
}

fn forward_answers(server: &TcpStream, answers: &Mutex<&TcpStream>) -> io::Result<()> {
    loop {
        let answer = receive(server)?;
        send(&answers.lock().unwrap(), &answer)?;
    }
}

fn forward_calls(
    mut client: &TcpStream,
    mut server: &TcpStream,
    answers: &Mutex<&TcpStream>,
    judge: &mut impl FnMut(&str, &str) -> Verdict,
) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut greeting = [0; GREETING_BYTES];
    client.read_exact(&mut greeting)?;
    server.write_all(&greeting)?;
    loop {
        let message = receive(client)?;
        let mut rest = &message[..];
        let header = RpcRequestHeaderProto::decode_length_delimited(&mut rest)?;
        // A negative number marks a message about the connection itself.
        let Ok(call_id) = u32::try_from(header.call_id) else {
            send(server, &message)?;
            continue;
        };
        let call = RequestHeaderProto::decode_length_delimited(&mut rest)?;
        match judge(&call.method_name, &String::from_utf8_lossy(rest)) {
            Verdict::Pass => send(server, &message)?,
            Verdict::HangUp => return Ok(()),
            Verdict::Refuse(class, text) => {
                let refusal = RpcResponseHeaderProto {
                    call_id,
                    status: RpcStatusProto::Error.into(),
                    exception_class_name: Some(class.into()),
                    error_msg: Some(text.into()),
                    ..Default::default()
                };
                let answer = refusal.encode_length_delimited_to_vec();
                send(&answers.lock().unwrap(), &answer)?;
            }
        }
    }
}

fn receive(mut from: &TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut message = vec![0; u32::from_be_bytes(length) as usize];
    from.read_exact(&mut message)?;
    Ok(message)
}

fn send(mut to: &TcpStream, message: &[u8]) -> io::Result<()> {
    let length = (message.len() as u32).to_be_bytes();
    to.write_all(&[&length[..], message].concat())
}
