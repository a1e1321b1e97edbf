package org.pumice;

import java.nio.ByteBuffer;
import java.util.Arrays;

/** An input or an output of a model. */
public final class Port {
  private final String name;
  private final Element element;
  private final long[] shape;
  private final long[] minShape;
  private final long bytes;

  Port(long[] fields) {
    name = Native.readText(fields[0]);
    element = Element.values()[(int) fields[1]];
    shape = Native.readLongs(fields[3], fields[2]);
    minShape = Native.readLongs(fields[4], fields[2]);
    bytes = fields[5];
  }

  public String getName() {
    return name;
  }

  public Element getElement() {
    return element;
  }

  /** Returns the largest shape. */
  public long[] getShape() {
    return shape.clone();
  }

  /** Returns the least of each size. Where that is not the largest, the size varies. */
  public long[] getMinShape() {
    return minShape.clone();
  }

  /** Returns the bytes of the largest shape. */
  public long getBytes() {
    return bytes;
  }

  /** Returns a new buffer for the largest shape. */
  public ByteBuffer allocate() {
    return Pumice.allocate(bytes);
  }

  int rank() {
    return shape.length;
  }

  @Override
  public String toString() {
    return name + ": " + element + Arrays.toString(shape);
  }
}
