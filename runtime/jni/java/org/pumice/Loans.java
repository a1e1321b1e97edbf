package org.pumice;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;

/** Lends Java's objects to the library. Each address that it gives is valid until it is closed. */
final class Loans implements AutoCloseable {
  /** A buffer's bytes from its position to its limit. */
  static final class Span {
    final long address;
    final long bytes;

    Span(long address, long bytes) {
      this.address = address;
      this.bytes = bytes;
    }
  }

  private List<Handle> handles = new ArrayList<>();
  private List<ByteBuffer> buffers = new ArrayList<>();

  long lend(Handle handle) {
    long address = handle.addUser();
    handles.add(handle);
    return address;
  }

  /** {@code what} names the buffer in errors. */
  Span lendToRead(String what, ByteBuffer buffer) {
    // No other thread can move the position and the limit of this view.
    ByteBuffer view = buffer.duplicate();
    long start = view.isDirect() ? Native.addressOf(view) : 0;
    if (start == 0) {
      throw new PumiceException.BadInput(
          what + " is not a direct buffer\n  make it with Pumice.allocate");
    }
    buffers.add(view);
    return new Span(start + view.position(), view.remaining());
  }

  Span lendToWrite(String what, ByteBuffer buffer) {
    if (buffer.isReadOnly()) {
      throw new PumiceException.BadInput(what + " is read-only\n  give a writable buffer");
    }
    return lendToRead(what, buffer);
  }

  /** Lends a copy in UTF-8, which ends in a NUL. */
  long lend(String text) {
    if (text.indexOf('\0') >= 0) {
      throw new PumiceException.BadInput(
          "'" + text.replace("\0", "\\0") + "' has a NUL, which no name or path can have");
    }
    byte[] encoded = text.getBytes(UTF_8);
    return keep(Pumice.allocate(encoded.length + 1L).put(encoded));
  }

  /** Lends a copy. */
  long lend(long[] longs) {
    ByteBuffer buffer = Pumice.allocate((long) longs.length * Long.BYTES);
    buffer.asLongBuffer().put(longs);
    return keep(buffer);
  }

  private long keep(ByteBuffer buffer) {
    buffers.add(buffer);
    return Native.addressOf(buffer);
  }

  /** Moves all loans to a new object, which can outlive this one. */
  Loans transfer() {
    Loans heir = new Loans();
    heir.handles = handles;
    heir.buffers = buffers;
    handles = new ArrayList<>();
    buffers = new ArrayList<>();
    return heir;
  }

  @Override
  public void close() {
    for (Handle handle : handles) handle.removeUser();
    Reference.reachabilityFence(buffers);
    handles.clear();
    buffers.clear();
  }
}
