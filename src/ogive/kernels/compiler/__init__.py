"""The compiler behind every CPU kernel. `docs/kernels.md` says what a kernel may contain.

There are two ways to write a kernel, and both emit LLVM instructions through the same modules:

- Shared: `values` (scalars and vectors), `conversions`, `memory` (loads and stores), `code` (a
  function being written), `target` (the processor) and `machine` (LLVM's passes and its loader).
- A kernel that is known only at run time is built by calling those modules, under
  `machine.generated`.
- A fixed kernel is plain Python under `kernel.Kernel`. `translator` walks its syntax, with `flow`
  for branches and loops and `arithmetic` for operators. It may call the functions of `vectors` and
  `arrays`. `arguments` and `entry` bring its arguments from Python, and `cache` keeps it on disk.
"""
