use std::os::unix::net::UnixStream;

use super::*;

/// A link that awaits a greeting, and the raw far end.
fn pair() -> (Link, UnixStream) {
    let (near, far) = UnixStream::pair().unwrap();
    let mut link = Link::over(near).unwrap();
    link.await_greeting();
    (link, far)
}

fn problem(bytes: &[u8]) -> String {
    let (mut link, mut far) = pair();
    far.write_all(bytes).unwrap();
    drop(far);
    link.receive::<String>().unwrap_err().0
}

#[test]
fn messages_follow_a_banner_however_they_are_cut() {
    let (mut link, mut far) = pair();
    let mut sender = pair().0;
    sender.send_bytes(b"Welcome!\nNo newline");
    sender.greet();
    sender.send(&"one");
    sender.send(&"two\n");
    let mut received: Vec<String> = Vec::new();
    for byte in sender.outgoing {
        far.write_all(&[byte]).unwrap();
        received.extend(link.receive().unwrap());
    }
    assert_eq!(received, ["one", "two\n"]);
}

#[test]
fn a_stranger_is_named_for_what_it_is() {
    let greeted = |rest: &[u8]| problem(&[format!("{GREETING}{VERSION}\n").as_bytes(), rest].concat());
    assert_eq!(problem(b"This account is locked.\r\n"), "This account is locked.");
    assert!(problem(format!("{GREETING}9.9\n").as_bytes()).contains("version \"9.9\""));
    assert!(greeted(b"text from a background job").contains("something other"));
    assert!(greeted(b"\x01\0\0\0\x7f\n").contains("something other"));
    assert_eq!(greeted(b"\x09\0\0\0cut"), "the connection was closed");
}
