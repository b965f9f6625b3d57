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

/// Passes on what a link has to send, a byte at a time. Returns those bytes, and what the other receives.
fn carry(from: &mut Link, to: &mut Link, way: &mut UnixStream) -> (Vec<u8>, Vec<String>) {
    let (bytes, mut received) = (Vec::from(std::mem::take(&mut from.outgoing)), Vec::new());
    for &byte in &bytes {
        way.write_all(&[byte]).unwrap();
        received.extend(to.receive().unwrap());
    }
    (bytes, received)
}

#[test]
fn messages_follow_a_banner_sealed_however_they_are_cut() {
    let ((mut near, mut to_near), (socket, mut to_far)) = (pair(), UnixStream::pair().unwrap());
    let mut far = Link::over(socket).unwrap();
    near.send(&"the secret");
    far.send_bytes(b"Welcome!\nNo newline");
    far.greet();
    carry(&mut far, &mut near, &mut to_near);
    let (down, received) = carry(&mut near, &mut far, &mut to_far);
    assert_eq!(received, ["the secret"]);
    far.send(&"one secret");
    far.send(&"two\n");
    let (up, received) = carry(&mut far, &mut near, &mut to_near);
    assert_eq!(received, ["one secret", "two\n"]);
    assert!(!String::from_utf8_lossy(&[down, up].concat()).contains("secret"));
}

#[test]
fn a_stranger_is_named_for_what_it_is() {
    let key = "09".repeat(32);
    let greeted = |rest: &[u8]| problem(&[format!("{GREETING}{VERSION} {key}\n").as_bytes(), rest].concat());
    assert_eq!(problem(b"This account is locked.\r\n"), "This account is locked.");
    assert!(problem(format!("{GREETING}9.9\n").as_bytes()).contains("version \"9.9\""));
    assert!(greeted(b"text from a background job").contains("something other"));
    assert!(greeted(b"\x01\0\0\0\x7f\n").contains("something other"));
    assert_eq!(greeted(b"\x09\0\0\0cut"), "the connection was closed");
}
