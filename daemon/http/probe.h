#pragma once

#include "http/client.h"
