package org.pumice;

/** The type of a tensor's elements. The order is that of PumiceElement. */
public enum Element {
  FLOAT32,
  FLOAT16,
  INT64,
  INT32,
  INT16,
  INT8,
  UINT16,
  UINT8,
  BOOL,
  UINT32,
  UINT64,
  BFLOAT16,
  FLOAT64
}
