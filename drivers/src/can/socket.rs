//! Linux's own CAN interfaces, such as the adapter that comes with the arm.

use std::io;

use socketcan::{CanSocket, EmbeddedFrame, Id, Socket, SocketOptions, StandardId};

use super::{Bus, CanFrame, if_ready};

pub struct SocketCan(CanSocket);

impl SocketCan {
    pub fn open(interface: &str) -> io::Result<Self> {
        let socket = CanSocket::open(interface)?;
        socket.set_nonblocking(true)?;
        socket.set_error_filter(libc::CAN_ERR_BUSOFF)?;
        Ok(Self(socket))
    }
}

impl Bus for SocketCan {
    fn send(&mut self, frames: &[CanFrame]) -> io::Result<()> {
        frames.iter().try_for_each(|frame| {
            let frame = StandardId::new(frame.id).and_then(|id| socketcan::CanFrame::new(id, &frame.data));
            self.0.write_frame(&frame.ok_or(io::ErrorKind::InvalidInput)?)
        })
    }

    fn receive(&mut self) -> io::Result<Option<CanFrame>> {
        while let Some(frame) = if_ready(self.0.read_frame())? {
            match frame {
                // Bus-off is the only error subscribed to.
                socketcan::CanFrame::Error(_) => return Err(io::Error::from_raw_os_error(libc::ENETDOWN)),
                socketcan::CanFrame::Data(frame) => {
                    if let (Id::Standard(id), Ok(data)) = (frame.id(), frame.data().try_into()) {
                        return Ok(Some(CanFrame { id: id.as_raw(), data }));
                    }
                }
                socketcan::CanFrame::Remote(_) => {}
            }
        }
        Ok(None)
    }
}
