package org.pumice;

/** A model's bytes on its device. Each of the models that share memory counts all that it uses. */
public final class Memory {
  private final long weights;
  private final long arena;
  private final long state;

  Memory(long[] fields) {
    weights = fields[0];
    arena = fields[1];
    state = fields[2];
  }

  public long getWeights() {
    return weights;
  }

  /** The arena holds the intermediate tensors. */
  public long getArena() {
    return arena;
  }

  public long getState() {
    return state;
  }

  @Override
  public String toString() {
    return "Memory(weights=" + weights + ", arena=" + arena + ", state=" + state + ")";
  }
}
