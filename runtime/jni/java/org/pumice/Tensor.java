package org.pumice;

import java.nio.ByteBuffer;

/** Elements on a device. On the host they are dense, in row-major order, in a direct buffer. */
public final class Tensor extends Handle {
  Tensor(long address) {
    super(address, Native::tensorRelease);
  }

  Tensor(long address, Loans memory) {
    super(address, Native::tensorRelease, memory);
  }

  /** The buffer must have exactly all elements between its position and its limit. */
  public void write(ByteBuffer source) {
    try (Loans loans = new Loans()) {
      Loans.Span span = loans.lendToRead("the source", source);
      Native.tensorWrite(loans.lend(this), span.address, span.bytes);
    }
  }

  /** Likewise. */
  public void read(ByteBuffer destination) {
    try (Loans loans = new Loans()) {
      Loans.Span span = loans.lendToWrite("the destination", destination);
      Native.tensorRead(loans.lend(this), span.address, span.bytes);
    }
  }

  /** Copies between any scopes, and does not wait for the device. */
  public void copyFrom(Tensor source) {
    try (Loans loans = new Loans()) {
      Native.tensorCopy(loans.lend(this), loans.lend(source));
    }
  }
}
