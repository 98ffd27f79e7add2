// What every kernel includes. A kernel has no C library, and runs on a worker's small stack.
#include "vectors.h"
#include "functions.h"
#include "contraction.h"
#include "top_k.h"
