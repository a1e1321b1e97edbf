package org.pumice;

import java.nio.ByteBuffer;

/**
 * What the input "NAME.geometry" takes, if NAME takes camera frames. A number that is 0 has its
 * default, so a new one stands for the whole frame, upright. A binding reads it in each run.
 */
public final class FrameGeometry {
  static final String SUFFIX = ".geometry";
  static final int FIELDS = 11;

  /** A PumiceFrameGeometry. */
  final ByteBuffer data = Pumice.allocate(FIELDS * Integer.BYTES);

  /** Sets the part to use, in pixels and before the rotation. */
  public FrameGeometry crop(int left, int top, int width, int height) {
    return put(0, left, top, width, height);
  }

  /** Sets how far to turn it clockwise: 0, 90, 180 or 270 degrees. */
  public FrameGeometry rotation(int degrees) {
    return put(4, degrees);
  }

  /** Sets the bytes from one row of the first plane to the next. */
  public FrameGeometry rowStride(int bytes) {
    return put(5, bytes);
  }

  /** Sets the strides of U and V, and where their first samples lie, all in bytes. */
  public FrameGeometry chroma(int rowStride, int pixelStride, int uOffset, int vOffset) {
    return put(6, rowStride, pixelStride, uOffset, vOffset);
  }

  /** Sets how many of the input's bytes the frame fills. A run that needs others fails. */
  public FrameGeometry bytes(int bytes) {
    return put(10, bytes);
  }

  private FrameGeometry put(int firstField, int... values) {
    for (int index = 0; index < values.length; ++index) {
      data.putInt((firstField + index) * Integer.BYTES, values[index]);
    }
    return this;
  }
}
