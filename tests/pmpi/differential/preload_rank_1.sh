#!/bin/sh
# preload_rank_1.sh LIBRARY COMMAND...
# Runs the command, with the library preloaded if the launcher says that this is rank 1.
if [ "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}" = 1 ]; then export LD_PRELOAD="$1"; fi
shift
exec "$@"
