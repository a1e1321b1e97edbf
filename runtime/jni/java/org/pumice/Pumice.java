package org.pumice;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** What belongs to no handle. */
public final class Pumice {
  private Pumice() {}

  /** Returns the library's release, such as "0.1.0". */
  public static String getVersion() {
    return Native.readText(Native.getVersion());
  }

  /** Returns a direct buffer of zeros, in the processor's byte order. */
  public static ByteBuffer allocate(int bytes) {
    return ByteBuffer.allocateDirect(bytes).order(ByteOrder.nativeOrder());
  }

  /** Likewise. */
  public static ByteBuffer allocate(long bytes) {
    if (bytes > Integer.MAX_VALUE) {
      throw new PumiceException.Unsupported("a ByteBuffer cannot hold " + bytes + " bytes");
    }
    return allocate((int) bytes);
  }
}
