# For rattler-build. It builds the checkout that it is in.
package:
  name: rankwire
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script:
    - RANKWIRE_FC=$FC cargo run --locked --release -- install --prefix "$PREFIX"
    - python scripts/notices.py "$(rustc --print host-tuple)" >NOTICES

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ compiler('fortran') }}
    - ${{ compiler('rust') }}
    - ${{ stdlib('c') }}
    - python
  ignore_run_exports:
    # It only writes the module files.
    from_package:
      - ${{ compiler('fortran') }}
  run_exports:
    - ${{ pin_subpackage('rankwire', upper_bound='x.x') }}
  # These have files of the same names.
  run_constraints:
    - mpich <0.0a0
    - openmpi <0.0a0
    - impi_rt <0.0a0

tests:
  - requirements:
      run:
        - ${{ compiler('c') }}
        - ${{ compiler('fortran') }}
    files:
      source:
        - examples/
    script:
      - test "$(rankwire --version)" = "rankwire $PKG_VERSION"
      - export RANKWIRE_TIMEOUT=120
      - mpicc -cc=$CC examples/pi.c -o pi
      - mpiexec -n 4 ./pi | grep '3.1415926536 .* 4 ranks'
      - mpifort -fc=$FC -O2 examples/heat.f90 -o heat
      - mpiexec -n 4 ./heat

about:
  summary: An implementation of MPI 5.0 with MPICH's binary interface
  license: MIT OR Apache-2.0
  license_file:
    - LICENSE-APACHE
    - LICENSE-MIT
    - NOTICES
