"""Just enough of the TFRecord and tf.Example formats to write labelled JPEGs."""

import struct

import google_crc32c


def varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def field(number: int, payload: bytes) -> bytes:
    """A length-delimited protobuf field."""
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def image_example(jpeg: bytes, label: int) -> bytes:
    # A Feature has its bytes_list in field 1 and its int64_list in field 3. Both hold values in field 1.
    features = {
        b"image/encoded": field(1, field(1, jpeg)),
        b"image/class/label": field(3, field(1, varint(label))),
    }
    return field(1, b"".join(field(1, field(1, name) + field(2, value)) for name, value in features.items()))


def masked_checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def record(payload: bytes) -> bytes:
    length = struct.pack("<Q", len(payload))
    return length + masked_checksum(length) + payload + masked_checksum(payload)
