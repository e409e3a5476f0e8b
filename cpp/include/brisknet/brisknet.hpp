// The whole C++ API.
#pragma once

#include "brisknet/data.hpp"
#include "brisknet/errors.hpp"
#include "brisknet/graph.hpp"
#include "brisknet/model.hpp"
#include "brisknet/network.hpp"
#include "brisknet/threads.hpp"
#include "brisknet/training.hpp"
