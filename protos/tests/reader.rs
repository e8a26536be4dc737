//! The reader gives all that is whole, and says what is not.

use std::io::Write;

use flate2::{Compression, write::ZlibEncoder};
use prost::Message;
use roctap_protos::{PacketReader, ReadError, Trace, TracePacket};

fn plain(times: &[u64]) -> Vec<u8> {
    let at = |&time| TracePacket { timestamp: Some(time), ..Default::default() };
    Trace { packet: times.iter().map(at).collect() }.encode_to_vec()
}

fn compressed(packets: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(packets).unwrap();
    let compressed_packets = Some(encoder.finish().unwrap());
    Trace { packet: vec![TracePacket { compressed_packets, ..Default::default() }] }.encode_to_vec()
}

fn read(bytes: &[u8]) -> Result<(Vec<u64>, bool), ReadError> {
    let mut reader = PacketReader::new(bytes);
    let mut times = Vec::new();
    while let Some(packet) = reader.next_packet()? {
        times.push(packet.timestamp());
    }
    Ok((times, reader.is_torn()))
}

#[test]
fn every_cut_yields_the_whole_packets_before_it() {
    let parts = [plain(&[1]), compressed(&plain(&[2, 3])), plain(&[4])];
    let file = parts.concat();
    let ends = [(0, 0), (parts[0].len(), 1), (file.len() - parts[2].len(), 3), (file.len(), 4)];
    for cut in 0..=file.len() {
        let &(end, count) = ends.iter().rfind(|(end, _)| *end <= cut).unwrap();
        assert_eq!(read(&file[..cut]).unwrap(), ((1..=count).collect(), cut != end), "{cut}");
    }
}

#[test]
fn damage_is_an_error_with_its_place() {
    let endless_length = [&[0x0a][..], &[0x80; 20]].concat();
    for damage in [b"text".to_vec(), endless_length, compressed(&plain(&[2])[..3])] {
        let error = read(&[plain(&[1]), damage].concat()).unwrap_err();
        assert!(matches!(error, ReadError::Malformed { offset: 4, .. }), "{error}");
    }
}
