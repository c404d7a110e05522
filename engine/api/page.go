package api

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func pageSize(paging wire.Paging) int { return clamp(paging.Limit, wire.MaxPage, wire.MaxPage) }

func clamp(n, fallback, most int) int { return min(max(cmp.Or(n, fallback), 1), most) }

// pageByKey pages items by a key that is also the cursor. It reorders them.
func pageByKey[T any, Key ~string](items []T, paging wire.Paging, key func(T) Key) wire.Page[T] {
	items = slices.DeleteFunc(items, func(item T) bool { return string(key(item)) <= paging.Cursor })
	slices.SortFunc(items, func(a, b T) int { return strings.Compare(string(key(a)), string(key(b))) })
	if size := pageSize(paging); len(items) > size {
		return wire.Page[T]{Items: items[:size], Next: string(key(items[size-1]))}
	}
	return wire.Page[T]{Items: items}
}

// pageByPosition pages a list whose items have no key.
func pageByPosition[T any](items []T, paging wire.Paging) (wire.Page[T], error) {
	start, err := strconv.ParseUint(cmp.Or(paging.Cursor, "0"), 10, 31)
	if err != nil {
		return wire.Page[T]{}, badCursor(paging)
	}
	items = items[min(int(start), len(items)):]
	if size := pageSize(paging); len(items) > size {
		return wire.Page[T]{Items: items[:size], Next: strconv.Itoa(int(start) + size)}, nil
	}
	return wire.Page[T]{Items: items}, nil
}

func badCursor(paging wire.Paging) error {
	return events.Problemf(events.Invalid, "cursor", "%.60q is not a cursor of this list", paging.Cursor).Try("pass the one that came with the last page, or none")
}

func mapPage[From, To any](page wire.Page[From], view func(From) To) wire.Page[To] {
	items := make([]To, len(page.Items))
	for i, item := range page.Items {
		items[i] = view(item)
	}
	return wire.Page[To]{Items: items, Next: page.Next}
}
