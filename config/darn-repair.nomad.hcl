# The parameterized job that darnd dispatches once for each repair; workers.md explains the set-up. Register it with
#   nomad job run [-var NAME=VALUE]... darn-repair.nomad.hcl

variable "darnd" {
  description = "Where darnd is on the nodes."
  default     = "/usr/bin/darnd"
}

variable "user" {
  description = "Runs the worker. It must be able to reach darn-sandboxd's socket."
  default     = "darn"
}

# These two decide how many repairs share a node. The sandboxes are children of darn-sandboxd, outside the task's
# cgroup: what bounds them is the project's `limits:`.
variable "cpu" {
  description = "The MHz to reserve for a repair, with its sandboxes."
  default     = 2000
}

variable "memory" {
  description = "The MiB to reserve for a repair, with its sandboxes."
  default     = 4096
}

variable "delay" {
  description = "The wait before a failed or lost worker is replaced; at least 5s."
  default     = "15s"
}

job "darn-repair" {
  type = "batch"

  parameterized {
    payload = "required"
  }

  # A node offers itself by naming darn-sandboxd's state directory: client { meta { darn_state = "/var/lib/darn" } }
  constraint {
    attribute = "${meta.darn_state}"
    operator  = "is_set"
  }

  group "repair" {
    # Another node is a better bet than the same one again.
    restart {
      attempts = 0
      mode     = "fail"
    }

    reschedule {
      attempts       = 2
      interval       = "24h"
      delay          = var.delay
      delay_function = "constant"
      unlimited      = false
    }

    task "worker" {
      driver       = "raw_exec"
      user         = var.user
      kill_timeout = "30s"

      dispatch_payload {
        file = "assignment.json"
      }

      config {
        command = var.darnd
        args    = ["--worker", "${NOMAD_TASK_DIR}/assignment.json"]
      }

      env {
        DARN_STATE = "${meta.darn_state}"
        DARN_NODE  = "${node.unique.name}"
        HOME       = "${meta.darn_state}/home"
      }

      resources {
        cpu    = var.cpu
        memory = var.memory
      }
    }
  }
}
