package org.pumice;

/** Follows a load, on the thread that loads. */
@FunctionalInterface
public interface Progress {
  /** Is told the share that is done, from 0 to 1. Returning false, or throwing, ends the load. */
  boolean report(double share);
}
