package org.pumice;

import java.nio.ByteBuffer;
import java.util.Objects;

/** An input whose sizes vary: a direct buffer of exactly its elements, and their shape. */
public final class Shaped {
  private final ByteBuffer data;
  private final long[] shape;

  public Shaped(ByteBuffer data, long... shape) {
    this.data = Objects.requireNonNull(data);
    this.shape = shape.clone();
  }

  public ByteBuffer getData() {
    return data;
  }

  public long[] getShape() {
    return shape.clone();
  }
}
