//go:build cgo

package synapsys

// This file formats a record for Core so that it shows no more than the program's own handler does.

import (
	"encoding/json"
	"log/slog"
	"reflect"
	"slices"
	"unsafe"
)

// formattedLine is what a formatter's Handle returns. A handler's writer is told nothing of the
// record's context, so it hands the line back to the caller, who knows the run.
type formattedLine string

func (line formattedLine) Error() string { return string(line) }

// formatterLike returns a text handler that hides what this handler hides, or nil if that is unknown.
func formatterLike(handler slog.Handler) slog.Handler {
	var options slog.HandlerOptions
	var groups []string
	switch handler := handler.(type) {
	case runHandler:
		if handler.hasCustomFormat {
			return nil
		}
		return formatterLike(handler.next)
	case builtInHandler:
		return formatterLike(handler.spare)
	case *slog.TextHandler, *slog.JSONHandler:
		// slog has no way to ask for these.
		common := reflect.Indirect(reflect.ValueOf(handler).Elem().Field(0))
		if !readField(common, "opts", &options) || !readField(common, "groups", &groups) {
			return nil
		}
	default:
		return nil
	}
	replace := options.ReplaceAttr
	if _, isJSON := handler.(*slog.JSONHandler); isJSON {
		replace = withJSONValues(replace)
	}
	handBack := writerFunc(func(line []byte) error { return formattedLine(line) })
	var formatter slog.Handler = slog.NewTextHandler(handBack, &slog.HandlerOptions{ReplaceAttr: replace})
	for _, group := range groups {
		formatter = formatter.WithGroup(group)
	}
	return formatter
}

// resolved calls each LogValue, so that the handlers which share the result need not.
func resolved(attrs []slog.Attr) []slog.Attr {
	attrs = slices.Clone(attrs)
	for index, attr := range attrs {
		value := attr.Value.Resolve()
		if value.Kind() == slog.KindGroup {
			value = slog.GroupValue(resolved(value.Group())...)
		}
		attrs[index].Value = value
	}
	return attrs
}

func resolvedRecord(record slog.Record) slog.Record {
	attrs := make([]slog.Attr, 0, record.NumAttrs())
	record.Attrs(func(attr slog.Attr) bool { attrs = append(attrs, attr); return true })
	record = slog.NewRecord(record.Time, record.Level, record.Message, record.PC)
	record.AddAttrs(resolved(attrs)...)
	return record
}

func readField[T any](from reflect.Value, name string, to *T) bool {
	if from.Kind() != reflect.Struct {
		return false
	}
	field := from.FieldByName(name)
	isThere := field.IsValid() && field.CanAddr() && field.Type() == reflect.TypeOf(*to)
	if isThere {
		// Sound: the field has just been seen to be a T, and a handler never changes it.
		*to = *(*T)(unsafe.Pointer(field.UnsafeAddr()))
	}
	return isThere
}

// withJSONValues is needed because text would show the fields of a struct that JSON leaves out.
func withJSONValues(replace func([]string, slog.Attr) slog.Attr) func([]string, slog.Attr) slog.Attr {
	return func(groups []string, attr slog.Attr) slog.Attr {
		if replace != nil {
			attr = replace(groups, attr)
		}
		if attr.Value = attr.Value.Resolve(); attr.Value.Kind() == slog.KindAny && attr.Value.Any() != nil {
			attr.Value = slog.AnyValue(jsonValue{attr.Value.Any()})
		}
		return attr
	}
}

// jsonValue shows as text what [slog.JSONHandler] shows of a value.
type jsonValue struct{ value any }

func (v jsonValue) MarshalText() ([]byte, error) {
	_, hasOwnJSON := v.value.(json.Marshaler)
	if err, isError := v.value.(error); isError && !hasOwnJSON {
		return []byte(err.Error()), nil
	}
	encoded, err := json.Marshal(v.value)
	var text string
	if json.Unmarshal(encoded, &text) == nil && text != "" {
		return []byte(text), nil
	}
	return encoded, err
}
