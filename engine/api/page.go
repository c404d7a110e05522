package api

import (
	"cmp"
	"iter"
	"slices"
	"strconv"

	"github.com/tidwall/btree"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func pageSize(paging wire.Paging) int { return clamp(paging.Limit, wire.MaxPage, wire.MaxPage) }

func clamp(n, fallback, most int) int { return min(max(cmp.Or(n, fallback), 1), most) }

// pageInOrder pages items that follow the cursor in the order of their key, which is also the cursor.
func pageInOrder[T any, Key ~string](items iter.Seq[T], paging wire.Paging, key func(T) Key) (page wire.Page[T]) {
	size := pageSize(paging)
	for item := range items {
		if len(page.Items) == size {
			page.Next = string(key(page.Items[size-1]))
			break
		}
		page.Items = append(page.Items, item)
	}
	return page
}

// pageByKey is pageInOrder for items in any order. It sorts only those that may be on the page, and keeps one for each key.
func pageByKey[T any, Key ~string](items []T, paging wire.Paging, key func(T) Key) wire.Page[T] {
	var first btree.Map[Key, T]
	var beyond Key
	for _, item := range items {
		if k := key(item); string(k) > paging.Cursor && (beyond == "" || k < beyond) {
			first.Set(k, item)
			if first.Len() > pageSize(paging)+1 {
				beyond, _, _ = first.PopMax()
			}
		}
	}
	return pageInOrder(slices.Values(first.Values()), paging, key)
}

// pageByPosition pages a list whose items have no key.
func pageByPosition[T any](items []T, paging wire.Paging) (wire.Page[T], error) {
	return pageWhere(items, paging, func(T) bool { return true })
}

// pageWhere is pageByPosition for the items that match.
func pageWhere[T any](items []T, paging wire.Paging, matches func(T) bool) (page wire.Page[T], _ error) {
	start, err := strconv.ParseUint(cmp.Or(paging.Cursor, "0"), 10, 31)
	if err != nil {
		return page, badCursor(paging)
	}
	for i := int(start); i < len(items) && page.Next == ""; i++ {
		switch {
		case !matches(items[i]):
		case len(page.Items) == pageSize(paging):
			page.Next = strconv.Itoa(i)
		default:
			page.Items = append(page.Items, items[i])
		}
	}
	return page, nil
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
