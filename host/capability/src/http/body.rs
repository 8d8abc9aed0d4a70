//! Takes in a reply's body, and counts its bytes both as they arrive and once they are decoded.

use std::io::Write as _;

use flate2::write::MultiGzDecoder;

use bulkhead_runtime::cluster::{Error, ErrorKind};

/// gzip makes at most about a thousand bytes of one, so no piece takes long or goes far past the limit.
pub(super) const PIECE: usize = 1 << 10;

pub(super) struct Body {
    content: Content,
    arrived: usize,
    most: usize,
}

enum Content {
    Plain(Vec<u8>),
    Gzip(Box<MultiGzDecoder<Vec<u8>>>),
}

impl Body {
    pub fn new(is_gzip: bool, most: usize) -> Self {
        let content =
            if is_gzip { Content::Gzip(Box::new(MultiGzDecoder::new(Vec::new()))) } else { Content::Plain(Vec::new()) };
        Self { content, arrived: 0, most }
    }

    /// Takes at most a [`PIECE`], and returns the size so far.
    pub fn add(&mut self, piece: &[u8]) -> Result<usize, Error> {
        self.arrived += piece.len();
        let size = match &mut self.content {
            Content::Plain(bytes) => {
                bytes.extend_from_slice(piece);
                bytes.len()
            }
            Content::Gzip(decoder) => decoder.write_all(piece).map(|()| decoder.get_ref().len()).map_err(damaged)?,
        };
        check(size.max(self.arrived), self.most).map(|()| size)
    }

    pub fn finish(self) -> Result<Vec<u8>, Error> {
        let bytes = match self.content {
            Content::Plain(bytes) => bytes,
            Content::Gzip(_) if self.arrived == 0 => Vec::new(),
            Content::Gzip(decoder) => decoder.finish().map_err(damaged)?,
        };
        check(bytes.len(), self.most).map(|()| bytes)
    }
}

fn check(size: usize, most: usize) -> Result<(), Error> {
    let too_long =
        || Error::new(ErrorKind::LimitExceeded, format_args!("the reply is over {most} bytes (limits.replyBytes)"));
    (size <= most).then_some(()).ok_or_else(too_long)
}

fn damaged(_: std::io::Error) -> Error {
    Error::new(ErrorKind::Unavailable, "the reply is not the gzip that it claims to be")
}

#[cfg(test)]
mod tests {
    use flate2::write::GzEncoder;

    use super::*;

    fn gzip(size: usize) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::best());
        encoder.write_all(&vec![b'a'; size]).unwrap();
        encoder.finish().unwrap()
    }

    fn read(is_gzip: bool, wire: &[u8]) -> Result<usize, ErrorKind> {
        let mut body = Body::new(is_gzip, 5000);
        let added = wire.chunks(PIECE).try_for_each(|piece| body.add(piece).map(drop));
        added.and_then(|()| body.finish()).map(|bytes| bytes.len()).map_err(|error| error.kind)
    }

    #[test]
    fn past_the_limit_it_is_an_error_and_never_a_cut_body() {
        assert_eq!(read(false, &[0; 5000]), Ok(5000));
        assert_eq!(read(true, &gzip(5000)), Ok(5000));
        assert_eq!(read(false, &[0; 5001]), Err(ErrorKind::LimitExceeded));
        assert_eq!(read(true, &gzip(5001)), Err(ErrorKind::LimitExceeded));
        assert_eq!(read(true, &gzip(0).repeat(1000)), Err(ErrorKind::LimitExceeded));
    }

    #[test]
    fn a_bomb_is_stopped_at_its_first_piece() {
        assert!(Body::new(true, 5000).add(&gzip(4 << 20)[..PIECE]).is_err());
    }

    #[test]
    fn gzip_that_breaks_off_is_an_error_unless_there_is_no_body_at_all() {
        let whole = gzip(100);
        assert_eq!(read(true, &whole[..whole.len() - 1]), Err(ErrorKind::Unavailable));
        assert_eq!(read(true, &[]), Ok(0));
    }
}
