//! Just enough HTTP to stand between a client and a server. Each connection carries one request.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use percent_encoding::percent_decode_str;

#[derive(Clone)]
pub struct Message {
    /// The request or status line.
    pub first: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8().unwrap().into()
}

impl Message {
    pub fn response(status: u16, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        let headers = vec![("content-length".into(), body.len().to_string())];
        Self { first: format!("HTTP/1.1 {status} Status"), headers, body }
    }

    pub fn refusal(status: u16, code: &str) -> Self {
        Self::response(status, format!("<Error><Code>{code}</Code></Error>"))
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.retain(|(other, _)| other != name);
        self.headers.push((name.into(), value.to_string()));
        self
    }

    /// A response's body is taken as it comes, in chunks or not, until the connection ends.
    pub fn read(stream: &TcpStream) -> io::Result<Self> {
        let mut input = BufReader::new(stream);
        let lines =
            input.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let lines: Vec<_> = lines.collect::<io::Result<_>>()?;
        let (first, rest) = lines.split_first().ok_or(io::ErrorKind::UnexpectedEof)?;
        let headers = rest.iter().filter_map(|line| line.split_once(": "));
        let headers = headers.map(|(name, value)| (name.to_lowercase(), value.into())).collect();
        let mut message = Self { first: first.clone(), headers, body: Vec::new() };
        if first.starts_with("HTTP/") {
            input.read_to_end(&mut message.body)?;
        } else {
            message.body =
                vec![0; message.header("content-length").map_or(0, |it| it.parse().unwrap())];
            input.read_exact(&mut message.body)?;
        }
        Ok(message.with("connection", "close"))
    }

    pub fn write(&self, mut stream: &TcpStream) -> io::Result<()> {
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        stream.write_all(
            &[format!("{}\r\n{headers}\r\n", self.first).as_bytes(), &self.body].concat(),
        )
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        Some(&self.headers.iter().find(|(other, _)| other == name)?.1)
    }

    pub fn method(&self) -> &str {
        self.first.split(' ').next().unwrap()
    }

    /// A request's path and query, or a response's status.
    pub fn target(&self) -> &str {
        self.first.split(' ').nth(1).unwrap()
    }

    /// What follows the bucket.
    pub fn key(&self) -> String {
        decoded(self.target().split('?').next().unwrap().splitn(3, '/').nth(2).unwrap_or_default())
    }

    pub fn query(&self, name: &str) -> Option<String> {
        let pairs = self.target().split_once('?')?.1.split('&');
        let mut pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        Some(decoded(&pairs.find(|(other, _)| *other == name)?.1.replace('+', " ")))
    }

    /// The contents of each XML element with this name.
    pub fn elements(&self, name: &str) -> Vec<String> {
        let (body, tag) = (String::from_utf8_lossy(&self.body), format!("<{name}>"));
        body.split(&tag).skip(1).map(|rest| rest.split('<').next().unwrap().into()).collect()
    }
}
